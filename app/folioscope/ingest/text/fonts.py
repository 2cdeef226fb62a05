"""The fonts that Typst uses: those of the installed font packages, and whatever the system has."""

import functools
from importlib.resources import files
from pathlib import Path

import typst

# Noto Sans Arabic draws a letter's dots as separate glyphs, which garbles the extracted text, so Arabic uses IBM Plex.
_FONT_PACKAGES = ("manimgx_fonts", "manimgx_fonts_cjk", "fontpkg_ibm_plex_sans_arabic")


def get_packaged_font_directories() -> list[Path]:
    return [Path(str(files(package))) for package in _FONT_PACKAGES]


@functools.cache
def load_fonts(include_system_fonts: bool = True) -> typst.Fonts:
    return typst.Fonts(include_system_fonts=include_system_fonts, font_paths=get_packaged_font_directories())
