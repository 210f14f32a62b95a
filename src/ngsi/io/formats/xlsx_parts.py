"""What calamine does not tell of a workbook: its sheets' extent, formulas, errors and percent formats."""

import re
import zipfile
from dataclasses import dataclass, field
from xml.etree import ElementTree

from ngsi.io.cells.original import Place
from ngsi.io.files.source import BLOCK_BYTES, Source
from ngsi.limits import check_expansion, check_memory

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>""")
_FORMULA_OR_ERROR = re.compile(rb"""[<:]f[ >/]| t=["']e["']""")
_BYTES_PER_CELL = 64
_BUILT_IN_PERCENT = {"9", "10"}


@dataclass
class Details:
    #: With references such as D2.
    formulas: dict[Place, str] = field(default_factory=dict)
    #: Those that have no result.
    uncalculated: dict[Place, str] = field(default_factory=dict)
    errors: dict[Place, str] = field(default_factory=dict)
    percent_columns: set[int] = field(default_factory=set)


class Parts:
    """The XML files in a workbook's archive."""

    def __init__(self, archive: zipfile.ZipFile, source: Source) -> None:
        self._archive, self._source = archive, source
        self._members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        check_memory(sum(member.file_size for member in archive.infolist()), source.name)
        if damaged := archive.testzip():  # which also proves that the declared sizes are true
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        self._workbook = self._tree("workbook.xml")
        targets = {link.get("Id"): link.get("Target", "") for link in self._tree("_rels/workbook.xml.rels")}
        self._sheets = {
            sheet.get("name"): targets.get(link, "")
            for sheet in self._workbook.iterfind(".//{*}sheet")
            for key, link in sheet.items()
            if key.endswith("}id")
        }
        self._has_details: dict[str, bool] = {}

    @property
    def is_plain(self) -> bool:
        """Whether it may be named .xlsx. Excel opens neither a template nor macros under that name."""
        types = self._members.get("[content_types].xml")
        return types is not None and b"spreadsheetml.sheet.main+xml" in self._archive.read(types)

    def member_of(self, sheet: str) -> str:
        return self._member(self._sheets[sheet])

    def check_extent(self, sheet: str) -> None:
        """Calamine allocates the whole rectangle around a sheet's cells: one far-off cell can cost 500 GB."""
        last_row, letters, carried, has_details = 0, {b""}, b"", False
        with self._archive.open(self.member_of(sheet)) as part:
            while block := part.read(BLOCK_BYTES):
                if cells := _FILLED_CELL.findall(carried + block):
                    columns, rows = zip(*cells, strict=True)
                    letters.update(columns)
                    last_row = max(last_row, *map(int, set(rows)))
                has_details = has_details or bool(_FORMULA_OR_ERROR.search(carried + block))
                carried = block[-256:]
        self._has_details[sheet] = has_details
        last_letters = max(letters, key=lambda column: (len(column), column)).decode()
        size = last_row * _column_number(last_letters) * _BYTES_PER_CELL
        described = (
            f"{self._source.name}: the sheet {sheet!r}, with cells as far out as {last_letters}{last_row},"
        )
        check_expansion(size // 2, self._source.size, described)
        check_memory(size, described)

    def details(self, sheet: str, *, with_formats: bool) -> Details:
        """A slower pass over a checked sheet, made only if it has something to find."""
        found = Details()
        if not (with_formats or self._has_details[sheet]):
            return found
        percent_styles = self._percent_styles() if with_formats else set()
        zeros: dict[Place, str] = {}
        with self._archive.open(self.member_of(sheet)) as part:
            for _, row in ElementTree.iterparse(part):
                if not row.tag.endswith("}row"):
                    continue
                for cell in row:
                    if not (reference := re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))):
                        continue
                    place = int(reference[2]), _column_number(reference[1]) - 1
                    value = cell.findtext("{*}v")
                    if cell.find("{*}f") is not None:
                        found.formulas[place] = reference[0]
                        if value == "0":
                            zeros[place] = reference[0]
                        elif not value and cell.get("t") not in ("str", "inlineStr"):
                            found.uncalculated[place] = reference[0]
                    if value and cell.get("t") == "e":
                        found.errors[place] = value
                    elif value and cell.get("t", "n") == "n" and cell.get("s") in percent_styles:
                        found.percent_columns.add(place[1])
                row.clear()
        # Some writers store 0 for every result, and ask the spreadsheet to work them out when it opens.
        asks = any(c.get("fullCalcOnLoad") in ("1", "true") for c in self._workbook.iterfind("{*}calcPr"))
        if asks and len(zeros) + len(found.uncalculated) == len(found.formulas):
            found.uncalculated |= zeros
        return found

    def _percent_styles(self) -> set[str]:
        if "xl/styles.xml" not in self._members:
            return set()
        styles = self._tree("styles.xml")
        percent = _BUILT_IN_PERCENT | {
            custom.get("numFmtId", "")
            for custom in styles.iterfind("{*}numFmts/*")
            if "%" in re.sub(r'"[^"]*"|\\.', "", custom.get("formatCode", ""))  # a quoted % scales nothing
        }
        return {
            str(at)
            for at, style in enumerate(styles.iterfind("{*}cellXfs/*"))
            if style.get("numFmtId") in percent
        }

    def _member(self, target: str) -> str:
        return self._members["xl/" + target.lower().lstrip("/").removeprefix("xl/")]

    def _tree(self, target: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(self._member(target)))


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))
