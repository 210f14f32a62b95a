"""Put values into the cells of a worksheet's XML (ECMA-376, part 1, section 18.3)."""

import re
from collections import Counter
from copy import deepcopy
from itertools import product
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat

from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.formula.translate import Translator
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

from ngsi.io.cells.original import Place

_GENERAL = "0"
_SHOWS_FRACTIONS = re.compile(r"[.%/@]|General")


class Part:
    """An XML file, read without namespaces: Excel relies on prefixes, which ElementTree would change."""

    def __init__(self, content: bytes) -> None:
        builder, parser = TreeBuilder(), expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
        parser.CharacterDataHandler = builder.data
        parser.Parse(content, True)
        self.root = builder.close()
        self._prefix = "".join(self.root.tag.rpartition(":")[:2])

    def __bytes__(self) -> bytes:
        # Written bare, a carriage return would be read as a line feed.
        return bytes(tostring(self.root, "UTF-8", xml_declaration=True)).replace(b"\r", b"&#13;")

    def find(self, name: str, parent: Element | None = None) -> list[Element]:
        return [
            child for child in (self.root if parent is None else parent) if child.tag == self._prefix + name
        ]

    def listed_in(self, name: str) -> list[Element]:
        return [child for parent in self.find(name) for child in parent]

    def new(self, name: str, text: str | None = None) -> Element:
        element = Element(self._prefix + name)
        element.text = text
        return element


class Styles:
    """The cell styles, which are known by their position."""

    def __init__(self, part: Part) -> None:
        self._part, self._styles = part, part.listed_in("cellXfs")
        self._codes = {str(number): code for number, code in BUILTIN_FORMATS.items()}
        self._codes |= {own.attrib["numFmtId"]: own.attrib["formatCode"] for own in part.listed_in("numFmts")}
        self._derived: dict[tuple[int, str], int] = {}

    def format_of(self, style: int) -> str:
        return self._styles[style].get("numFmtId", _GENERAL) if style < len(self._styles) else _GENERAL

    def showing(self, number: float, style: int, usual: str) -> int:
        """This style, with the `usual` format if it has none for numbers, and none if that would show 0."""
        own = wanted = self.format_of(style)
        if own == _GENERAL or is_date_format(self._codes.get(own)):
            wanted = usual
        if 0 < abs(number) < 0.5 and not _SHOWS_FRACTIONS.search(self._codes.get(wanted, "General")):
            wanted = _GENERAL
        if wanted == own:
            return style
        if (style, wanted) not in self._derived:
            (styles,), derived = self._part.find("cellXfs"), deepcopy(self._styles[style])
            derived.attrib.update(numFmtId=wanted, applyNumberFormat="1")
            self._derived[style, wanted] = len(styles)
            styles.append(derived)
            styles.set("count", str(len(styles)))
        return self._derived[style, wanted]


class Sheet:
    def __init__(self, part: Part, styles: Styles | None) -> None:
        self._part, self._styles = part, styles
        self._rows: dict[int, Element] = {}
        self._cells: dict[Place, Element] = {}
        line = 0
        for row in part.listed_in("sheetData"):  # without a reference, a row or a cell follows the last
            line, at = int(row.get("r", line + 1)), -1
            self._rows[line] = row
            row.set("r", str(line))
            for cell in part.find("c", row):
                at = _column_of(cell) if "r" in cell.attrib else at + 1
                self._cells[line, at] = cell
                cell.set("r", _reference((line, at)))
        self._column_styles = {
            at: columns.get("style", "0")
            for columns in part.listed_in("cols")
            for at in range(int(columns.attrib["min"]) - 1, int(columns.attrib["max"]))
        }

    def fill(self, fills: dict[Place, Any], lines: list[int]) -> None:
        """`lines` are the rows of the table, whose numbers show what format each column has."""
        usual = {at: self._usual_format(at, lines) for at in {at for _, at in fills}}
        covered = self._part_merged(fills, lines[-1])
        self._unshare_formulas(fills)
        for place in sorted(fills.keys() - covered):
            cell = self._cells[place] if place in self._cells else self._added(place)
            self._put(cell, fills[place], _GENERAL if self._holds_number(cell) else usual[place[1]])
        for line in {line for line, _ in fills} & self._rows.keys():
            row = self._rows[line]
            row[:] = sorted(self._part.find("c", row), key=_column_of) + self._part.find("extLst", row)
            row.attrib.pop("spans", None)
        self._part.find("sheetData")[0][:] = [self._rows[line] for line in sorted(self._rows)]

    def _holds_number(self, cell: Element) -> bool:
        return cell.get("t", "n") == "n" and bool(self._part.find("v", cell))

    def _usual_format(self, at: int, lines: list[int]) -> str:
        cells = (self._cells[line, at] for line in lines if (line, at) in self._cells)
        styles = Counter(int(cell.get("s", 0)) for cell in cells if self._holds_number(cell))
        return self._styles.format_of(styles.most_common(1)[0][0]) if self._styles and styles else _GENERAL

    def _part_merged(self, fills: dict[Place, Any], last_line: int) -> set[Place]:
        """Undo each merged range whose cells now differ. Gives the covered cells of the others."""
        covered: set[Place] = set()
        for ranges in self._part.find("mergeCells"):
            for merged in list(ranges):
                left, top, right, bottom = range_boundaries(merged.attrib["ref"])
                rows = range(top, min(bottom, last_line) + 1)
                places = list(product(rows, range(left - 1, right)))
                if len({fills.get(place) for place in places}) < 2:
                    covered.update(places[1:])
                else:
                    ranges.remove(merged)
            ranges.set("count", str(len(ranges)))
            if not len(ranges):
                self._part.root.remove(ranges)
        return covered

    def _unshare_formulas(self, fills: dict[Place, Any]) -> None:
        """Cells that were filled down share the text of their first formula, which must outlive that cell."""
        shared = [
            (place, formula)
            for place, cell in self._cells.items()
            for formula in self._part.find("f", cell)
            if formula.get("t") == "shared"
        ]
        lost = {
            formula.get("si"): Translator(f"={formula.text}", _reference(place))
            for place, formula in shared
            if formula.text and place in fills
        }
        for place, formula in shared:
            if translator := lost.get(formula.get("si")):
                formula.attrib, formula.text = {}, translator.translate_formula(_reference(place))[1:]

    def _added(self, place: Place) -> Element:
        """A cell that is absent has the style of its row, or else of its column."""
        line, at = place
        row, cell = self._rows.setdefault(line, self._part.new("row")), self._part.new("c")
        row.set("r", str(line))
        is_styled = row.get("customFormat") in ("1", "true")
        style = row.get("s", "0") if is_styled else self._column_styles.get(at, "0")
        cell.attrib = {"r": _reference(place), "s": style}
        row.append(cell)
        return cell

    def _put(self, cell: Element, value: Any, usual_format: str) -> None:
        style = int(cell.get("s", 0))
        if isinstance(value, str):
            kind, content = "inlineStr", self._part.new("is")
            content.append(self._part.new("t", ILLEGAL_CHARACTERS_RE.sub(_escaped, value)))
            content[0].set("xml:space", "preserve")
        elif isinstance(value, bool):
            kind, content = "b", self._part.new("v", str(int(value)))
        else:
            kind, content = "n", self._part.new("v", str(value).removesuffix(".0"))
            style = self._styles.showing(value, style, usual_format) if self._styles else style
        cell.attrib, cell[:] = {"r": cell.attrib["r"], "s": str(style), "t": kind}, [content]


def _column_of(cell: Element) -> int:
    return int(coordinate_to_tuple(cell.attrib["r"])[1]) - 1


def _reference(place: Place) -> str:
    return f"{get_column_letter(place[1] + 1)}{place[0]}"


def _escaped(character: re.Match[str]) -> str:
    return f"_x{ord(character[0]):04X}_"
