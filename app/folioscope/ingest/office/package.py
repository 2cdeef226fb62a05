"""Reads the parts of an OOXML or OpenDocument package."""

import posixpath
import zipfile
from typing import NamedTuple
from urllib.parse import unquote

from lxml import etree

from folioscope.ingest.office.sheet_xml import Element, parse_xml


class PartRelationship(NamedTuple):
    kind: str
    """The last segment of the relationship's type, such as `chart`."""
    part_name: str


class OfficePackage:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._entries = {entry.filename.replace("\\", "/").lower(): entry for entry in archive.infolist()}

    def has_part(self, part_name: str) -> bool:
        return part_name.lower() in self._entries

    def read_part(self, part_name: str) -> bytes:
        return self._archive.read(self._entries[part_name.lower()])

    def parse_part(self, part_name: str) -> Element:
        with self._archive.open(self._entries[part_name.lower()]) as part:
            return parse_xml(part).getroot()

    def get_relationships(self, part_name: str) -> dict[str, PartRelationship]:
        """The relationships of `part_name` whose targets are in the package, by id. "" names the package itself."""
        directory, file_name = posixpath.split(part_name)
        if not self.has_part(list_name := posixpath.join(directory, "_rels", f"{file_name}.rels")):
            return {}
        relationships = {}
        for element in self.parse_part(list_name).iterchildren("{*}Relationship"):
            target = posixpath.normpath(posixpath.join("/", directory, element.get("Target", ""))).lstrip("/")
            if name := next(filter(self.has_part, (target, unquote(target))), None):
                relationships[element.get("Id")] = PartRelationship(element.get("Type", "").rpartition("/")[2], name)
        return relationships

    def list_related_parts(self, part_name: str, kind: str) -> list[str]:
        relationships = self.get_relationships(part_name).values()
        return [related.part_name for related in relationships if related.kind.lower() == kind.lower()]


def qualify_in_namespace(element: Element, local_name: str) -> str:
    """`local_name` in the namespace of `element`, which differs between strict and transitional OOXML."""
    return str(etree.QName(etree.QName(element).namespace, local_name))


def add_child(parent: Element, local_name: str, **attributes: str) -> Element:
    """Append an element whose name and attributes are in the namespace of `parent`."""
    qualified = {qualify_in_namespace(parent, name): value for name, value in attributes.items()}
    return etree.SubElement(parent, qualify_in_namespace(parent, local_name), qualified)


def get_attribute(element: Element | None, local_name: str) -> str | None:
    """The value of the attribute in any namespace. With several, it is the last, so `r:id` takes precedence."""
    attributes = () if element is None else sorted(element.attrib.items())
    return next((str(value) for name, value in reversed(attributes) if name.rpartition("}")[2] == local_name), None)


def replace_with_text(element: Element, text: str) -> None:
    """Replace `element` of mixed content, keeping the text that follows it."""
    parent, previous = element.getparent(), element.getprevious()
    if previous is None:
        parent.text = (parent.text or "") + text + (element.tail or "")
    else:
        previous.tail = (previous.tail or "") + text + (element.tail or "")
    parent.remove(element)
