"""Builds MIME and Outlook messages for tests."""

import struct
from email.message import EmailMessage

_SECTOR_BYTES, _MINI_SECTOR_BYTES, _END, _FREE, _FAT_SECTOR = 512, 64, 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD


def make_message(subject="Gravel delivery", body="It arrives on Monday.", attachments=None):
    message = EmailMessage()
    message["From"], message["Subject"] = "office@example.com", subject
    message.set_content(body)
    for name, content in (attachments or {}).items():
        message.add_attachment(content, "application", "octet-stream", filename=name)
    return message


def make_property_storage(properties, header_bytes=8, **children):
    """`properties` are strings, bytes, integers or embedded messages, by property id."""
    storage, table = dict(children), bytes(header_bytes)
    for property_id, value in properties.items():
        if isinstance(value, int):
            table += struct.pack("<HHIQ", 3, property_id, 0, value)
        else:
            property_type = {str: 0x001F, bytes: 0x0102, bytearray: 0x001E, dict: 0x000D}[type(value)]
            content = value.encode("utf-16-le") if isinstance(value, str) else value
            storage[f"__substg1.0_{property_id:04X}{property_type:04X}"] = content
    return storage | {"__properties_version1.0": table}


def make_outlook_storage(properties, recipients=(), attachments=(), header_bytes=32):
    children = {
        f"__{kind}_version1.0_#{index:08X}": make_property_storage(item)
        for kind, items in (("recip", recipients), ("attach", attachments))
        for index, item in enumerate(items)
    }
    return make_property_storage({0x001A: "IPM.Note"} | properties, header_bytes, **children)


def make_compound_file(root):
    """A compound file of at most 64 kB from nested dictionaries. Each stream must be shorter than 4,096 bytes."""
    entries, mini_stream, mini_fat = [], bytearray(), []

    def add_entry(name, content, right_sibling):
        index, child, start = len(entries), _FREE, _END
        entries.append(None)
        if isinstance(content, dict):
            for child_name in sorted(content, key=lambda name: (len(name), name.upper()), reverse=True):
                child = add_entry(child_name, content[child_name], child)
        elif content:
            start = _add_chain(mini_fat, mini_stream, content, _MINI_SECTOR_BYTES)
        is_storage = isinstance(content, dict)
        entries[index] = [name, 1 if is_storage else 2, right_sibling, child, start, 0 if is_storage else len(content)]
        return index

    add_entry("Root Entry", root, _FREE)
    fat, sectors = [_FAT_SECTOR], bytearray()
    entries[0][1], entries[0][4:] = 5, (_add_chain(fat, sectors, mini_stream, _SECTOR_BYTES), len(mini_stream))
    mini_fat_start = _add_chain(fat, sectors, _pack_table(mini_fat), _SECTOR_BYTES)
    directory = b"".join(
        struct.pack("<64sHBB3I36xIQ", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, _FREE, *fields)
        for name, kind, *fields in entries
    )
    directory_start = _add_chain(fat, sectors, directory, _SECTOR_BYTES)
    counts = 0, 1, directory_start, 0, 4096, mini_fat_start, -(-len(mini_fat) // 128), _END, 0
    header = struct.pack("<8s16x5H6x9I", bytes.fromhex("d0cf11e0a1b11ae1"), 0x3E, 3, 0xFFFE, 9, 6, *counts)
    return header + _pack_table([0])[: _SECTOR_BYTES - len(header)] + _pack_table(fat) + sectors


def _add_chain(table, data, content, sector_bytes):
    start, count = len(table), -(-len(content) // sector_bytes)
    table += [*range(start + 1, start + count), _END]
    data += content.ljust(count * sector_bytes, b"\0")
    return start


def _pack_table(values):
    return struct.pack(f"<{len(values)}I", *values) + b"\xff" * (-4 * len(values) % _SECTOR_BYTES)
