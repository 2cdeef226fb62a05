"""Runs headless LibreOffice with a temporary profile that disables links and macros."""

import os
import shutil
import string
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path

from lxml import etree

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.office import sandbox
from folioscope.ingest.office.sheet_xml import Element, parse_xml

COMPONENTS = ("writer", "calc", "impress", "math")
INSTALL_HINT = (
    "Install it with `apt-get install --no-install-recommends libreoffice-writer libreoffice-calc libreoffice-impress"
    " libreoffice-math`, or on macOS `brew install --cask libreoffice`, and put `soffice` on the PATH."
)
_SYSTEM_PATHS = (
    *("/usr", "/bin", "/lib", "/lib64", "/nix/store", "/etc", "/proc", "/sys", "/dev/urandom"),
    *("/var/cache/fontconfig", "/var/lib/libreoffice", "/var/spool/libreoffice"),
)
# The extension manager aborts without vnd.sun.star.expand URLs. These options skip its calls at start and at exit.
_SKIP_EXTENSION_MANAGER = ("-env:DISABLE_EXTENSION_SYNCHRONIZATION=1", "-env:SecureUserConfig=false")
# LibreOffice forks. A watchdog in its process group kills the group when the parent's end of the pipe closes,
# which also happens when the parent is killed on a timeout.
_WATCHDOG_SCRIPT = """
exec 3<&0
(read -r line <&3; kill -KILL 0) &
"$@" </dev/null
status=$?
kill $! && wait
exit $status
"""


def find_executable(component: str) -> Path:
    """The path of the LibreOffice executable. Raises if it or `component` is not installed."""
    executable = shutil.which("soffice") or shutil.which("libreoffice")
    if executable is None or os.name != "posix":
        message = "Office and OpenDocument files need LibreOffice, which is not installed."
        raise UnreadableFileError("libreoffice_missing", message, INSTALL_HINT)
    registry = _get_install_directory(Path(executable)) / "share" / "registry"
    if registry.is_dir() and not (registry / f"{component}.xcd").exists():
        message = f"LibreOffice is installed without {component.title()}."
        raise UnreadableFileError("libreoffice_missing", message, INSTALL_HINT)
    return Path(executable)


def convert_file(source: Path, suffix: str, component: str) -> Path | None:
    """Convert `source` to a sibling file with `suffix`, or return None on failure. Its directory is scratch space."""
    executable, source = find_executable(component), source.absolute()
    target = source.with_suffix(f".{suffix}")
    with tempfile.TemporaryDirectory(dir=source.parent) as directory_name:
        directory = Path(directory_name)
        with ThreadPoolExecutor(1) as executor:  # a disposable thread, since a sandbox cannot be removed
            succeeded = executor.submit(_run_conversion, executable, source, suffix, directory).result()
        output = directory / target.name
        return output.replace(target) if succeeded and output.exists() else None


def _run_conversion(executable: Path, source: Path, suffix: str, directory: Path) -> bool:
    """Some import filters load linked files whatever the settings say, so file access is always restricted."""
    profile = directory / "profile"
    settings_path = profile / "user" / "registrymodifications.xcu"
    settings_path.parent.mkdir(parents=True)
    options = [f"-env:UserInstallation={profile.as_uri()}", "--headless", "--norestore", "--nolockcheck"]
    settings = _parse_settings("libreoffice.xcu")
    if sandbox.is_available():
        readable = [*map(Path, _SYSTEM_PATHS), _get_install_directory(executable)]
        sandbox.sandbox_current_thread(readable, writable=[source.parent, Path(os.devnull)])
    else:
        # Initializing a profile needs the access that is removed next, so it is a run of its own, without the source.
        _run_executable(executable, [*options, "--convert-to", "pdf", str(directory / "absent")], directory)
        if not settings_path.exists():
            return False
        urls = {"working_url": directory.as_uri(), "source_url": source.as_uri()}
        settings[:0] = list(parse_xml(settings_path).getroot())
        settings.extend(_parse_settings("libreoffice_file_access.xcu", **urls))
        options += _SKIP_EXTENSION_MANAGER
    settings_path.write_bytes(etree.tostring(settings))
    return _run_executable(
        executable, [*options, "--convert-to", suffix, "--outdir", str(directory), str(source)], directory
    )


def _parse_settings(file_name: str, **values: str) -> Element:
    template = string.Template(resources.files(__package__).joinpath(file_name).read_text())
    return etree.fromstring(template.substitute(values).encode())


def _run_executable(executable: Path, arguments: list[str], directory: Path) -> bool:
    # The service's environment contains secrets, so it is not inherited.
    environment = {"PATH": os.environ["PATH"], "HOME": str(directory), "TMPDIR": str(directory), "LANG": "C.UTF-8"}
    # GStreamer would open linked media itself, and stalls for about 30 s on each file that it cannot decode.
    # An empty file that shadows its library makes the media backend fail to load, so a placeholder is rendered.
    (directory / "libgstreamer-1.0.so.0").touch()
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "sh", str(executable), *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=directory,
        env=environment | {"LD_LIBRARY_PATH": str(directory)},
        start_new_session=True,
    ) as process:
        return process.wait() == 0


def _get_install_directory(executable: Path) -> Path:
    return executable.resolve().parent.parent
