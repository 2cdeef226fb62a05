"""Documents with tables and forms, and a service whose small reader answers them by binding."""

from pathlib import Path

from tests.fakes import FunctionReader
from tests.files import create_pdf
from tests.service import run_service

REPORT_PDF = (Path(__file__).parents[1] / "examples/documents/annual-report.pdf").read_bytes()
PEARS_QUESTION, PEARS_QUOTE = "How many tonnes of pears were picked at High Meadow?", "High Meadow, Pears: 210"
CONTINUED_QUESTION, CONTINUED_QUOTE = "How many parcels did Yarrowby ship?", "Yarrowby, Parcels shipped: 8,502"
FIRST_PAGE_TERMS = ("Quillfeather", "91,733")


def run_guided_service(data_dir):
    return run_service(data_dir, reader=FunctionReader(lambda prompt, images: "unknown", style="guided"))


def make_table_pdf(title, *pages):
    """Each of `pages` is a list of rows. The table fills every page but the last, so that it is continued."""
    pdf = create_pdf()
    for page_index, rows in enumerate(pages):
        pdf.add_page()
        top = 60 if page_index else 740 - 30 * len(rows)
        if not page_index:
            pdf.text(60, top - 15, title)
        for row_index, row in enumerate(rows):
            for column_index, text in enumerate(row):
                pdf.set_xy(60 + 160 * column_index, top + 30 * row_index)
                pdf.cell(160, 30, text, border=1, align="R" if column_index else "L")
    return bytes(pdf.output())


CONTINUED_PDF = make_table_pdf(
    "Table 1. Depot traffic",
    [("Depot", "Letters sorted", "Parcels shipped"), ("Quillfeather", "640", "91,733"), ("Elmstow", "925", "2,210")],
    [("Holt", "480", "1,172"), ("Yarrowby", "317", "8,502"), ("Zennor", "264", "3,906")],
)
REVENUE_PDF = make_table_pdf(
    "Table 1. Revenue by region",
    [("Region", "2023", "2024"), ("Zorblatt", "55,441", "57,902"), ("Westmere", "13,870", "14,266")],
)
ABSENT_YEAR_QUESTION = "What was the revenue of Westmere in 2019?"


def get_citation(answer):
    [claim] = answer["claims"]
    [citation] = claim["citations"]
    return citation
