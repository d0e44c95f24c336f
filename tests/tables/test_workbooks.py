import datetime
import zipfile

import openpyxl
import pytest

TABLE = [["coat", "mass", "kind"], ["fur", 1.5, "a"], ["fur", 2.5, "a"], ["wool", 4, "b"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def test_a_workbook_keeps_every_digit(tmp_path, read):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Weights")
    day = datetime.date(2024, 1, 31)
    for row in [
        ["Weighed in January"],
        [],
        [None, "day", "mass", "typed", "kind"],
        [None, day, 0.1234567890123, "1,5", "007"],
        [],
        [None, day, 1e-12, "2,25", 7],
        [None, day, 1.234, 3, "007"],
    ]:
        sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    for data in [read(path), read(tmp_path / "book.xlsx:Weights")]:
        assert data.train.X.tolist() == [[0.1234567890123, 1.5], [1e-12, 2.25], [1.234, 3]]
        assert (data.classes, data.train.row_numbers.tolist()) == (["007", "7"], [4, 6, 7])
    with pytest.raises(ValueError, match="the sheets are Sheet, Weights"):
        read(tmp_path / "book.xlsx:Heights")
    with pytest.raises(ValueError, match="damaged"):
        read(path.read_bytes()[:-40])


def test_a_hidden_sheet_is_read_only_by_name(read, path):
    book = workbook(Old=[["x", "y"], [7, "p"], [9, "q"]], Data=TABLE)
    book["Old"].sheet_state, book.active = "hidden", 1
    book.save(path)
    assert read(path).classes == ["a", "b"]
    assert read(path.with_name("book.xlsx:Old")).classes == ["p", "q"]


def test_an_error_about_a_sheet_of_notes_lists_the_others(read, path):
    notes = [[f"Point {letter}", f"About {letter}"] for letter in "abcdef"]
    workbook(Notes=notes, Data=TABLE, More=TABLE).save(path)
    for choices in [{}, {"label": "kind"}]:
        with pytest.raises(ValueError, match=r"book.xlsx:Notes \(other sheets: Data, More\)"):
            read(path, **choices)


def test_cells_merged_downward_hold_their_value_in_each_row(read, path):
    book = workbook(Data=[["Animals"], *TABLE, ["wool", 5, "b"], ["wool", 6, "b"]])
    for cells in ["A1:C1", "A3:A4", "C3:C4", "C5:C9"]:
        book["Data"].merge_cells(cells)
    book.save(path)
    data = read(path)
    assert data.train.X[:, 0].tolist() == [1, 1, 0, 0, 0]
    assert data.train.y.tolist() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("span", [1, 2])
def test_an_ods_file_is_read_unless_cells_are_merged_downward(read, path, span):
    def cell(text, span=1):
        attributes = f'office:value-type="string" table:number-rows-spanned="{span}"'
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    last = cell("a") if span == 1 else "<table:covered-table-cell/>"
    rows = [cell(5) + cell("b"), cell(7) + cell("a", span), cell(6) + last]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="S">{body}</table:table>')
    if span == 1:
        assert read(path).train.y.tolist() == [1, 0, 0]
    else:
        with pytest.raises(ValueError, match=r"merged downward.*xlsx"):
            read(path)


def test_a_far_cell_is_ignored_or_refused_before_the_sheet_is_loaded(read, path, monkeypatch):
    book = workbook(Data=TABLE)
    book["Data"]["XFD3000"].number_format = "0.0"
    book["Data"]["XFD6"] = " "
    book.save(path)
    assert read(path).columns.width == 3
    book["Data"]["XFD3000"] = " "
    book.save(path)
    monkeypatch.setattr("python_calamine.CalamineWorkbook", None)
    with pytest.raises(ValueError, match="14 cells that reach as far as column XFD and row 3,000"):
        read(path)
