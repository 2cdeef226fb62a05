"""Generates product catalogs of fictional companies, and questions about them with their gold pages.

    python examples/training/catalogs.py OUT --part train --questions 100

Half of the questions need two pages: the product's page, which names a plant, and that plant's page. The distractors
are similar products and plants, and pages that repeat a question without answering it. The splits (`--part`) share
no product and no plant.
"""

import argparse
import itertools
import json
import random
from datetime import UTC, datetime
from pathlib import Path

from fpdf import FPDF

SPLITS = ("train", "practice", "trial", "test")
PRODUCTS_PER_CATALOG = 4
DISTRACTOR_PROBABILITY = 0.6
COLORS = "Amber Azure Coral Crimson Golden Indigo Ivory Jade Olive Pearl Ruby Sable Scarlet Silver Slate Violet"
PRODUCT_TYPES = (
    "Kettle Lantern Blender Toaster Compass Heater Skillet Grinder Speaker Backpack Helmet Tripod Hammock Juicer "
    "Scooter Easel Drill Mirror Clock Stool Camera Teapot Ladder Basket"
)
TOWN_PREFIXES = "Ash Birch Clay Elm Fern Glen Hazel King Lake Maple Mill North Oak Pine Red Rock Rose Stone West Wood"
TOWN_SUFFIXES = "bridge brook bury dale field ford gate haven hill mont port ridge side ton vale view wick worth"
MATERIALS = "steel copper bamboo glass oak brass aluminium ceramic nylon cork leather tin"
FUELS = "wind solar gas coal biogas diesel hydro geothermal"

# For each fact: a value sampler, a statement template and a question template.
PRODUCT_FACTS = (
    (lambda r: r.randint(12, 480), "The {} costs {} euros.", "How many euros does the {} cost?"),
    (lambda r: r.randint(500, 990), "The {} weighs {} grams.", "How many grams does the {} weigh?"),
    (lambda r: r.randint(2005, 2024), "The {} was launched in {}.", "In which year was the {} launched?"),
    (lambda r: r.choice(MATERIALS.split()), "The {} has a body of {}.", "What is the body of the {} made of?"),
)
PLANT_FACTS = (
    (lambda r: r.randint(100, 950), "The {} employs {} people.", "How many people does the {} employ?"),
    (lambda r: r.randint(1950, 2003), "The {} opened in {}.", "In which year did the {} open?"),
    (lambda r: r.randint(11, 64), "The {} owns {} trucks.", "How many trucks does the {} own?"),
    (lambda r: r.choice(FUELS.split()), "The {} runs on {} power.", "What kind of power does the {} run on?"),
)
HEADER_COLORS = ((20, 60, 120), (120, 40, 30), (20, 100, 70), (90, 50, 120), (60, 60, 60))


def list_split_names(split: str) -> list[tuple[str, str]]:
    """A quarter of all products and plants, so that the splits are disjoint."""
    products = [" ".join(pair) for pair in itertools.product(COLORS.split(), PRODUCT_TYPES.split())]
    plants = ["".join(pair) for pair in itertools.product(TOWN_PREFIXES.split(), TOWN_SUFFIXES.split())]
    for names in (products, plants):
        random.Random(0).shuffle(names)
    return list(zip(products, plants, strict=False))[SPLITS.index(split) :: len(SPLITS)]


def generate_catalog(names: list[tuple[str, str]], rng: random.Random) -> tuple[list, list]:
    """Pages as (title, lines), and for each product its questions as (question, answer, titles of the gold pages)."""
    pages, questions = [], []
    for product, town in names:
        plant = f"{town} plant"
        product_facts = [(sample_value(rng), sentence, template) for sample_value, sentence, template in PRODUCT_FACTS]
        plant_facts = [(sample_value(rng), sentence, template) for sample_value, sentence, template in PLANT_FACTS]
        lines = [sentence.format(product, value) for value, sentence, _ in product_facts]
        pages.append((product, rng.sample([*lines, f"The {plant} makes the {product}."], k=5)))
        pages.append((plant, rng.sample([sentence.format(plant, value) for value, sentence, _ in plant_facts], k=4)))
        one_page_questions = [
            (template.format(product), value, [product]) for value, _, template in rng.sample(product_facts, 2)
        ]
        two_page_questions = [
            (template.format(f"plant that makes the {product}"), value, [product, plant])
            for value, _, template in rng.sample(plant_facts, 2)
        ]
        questions += one_page_questions + two_page_questions
        if rng.random() < DISTRACTOR_PROBABILITY:
            calls = f"We took {rng.randint(100, 990)} calls about the {product}."
            pages.append(
                (
                    f"Questions on the {product}",
                    rng.sample([one_page_questions[0][0], one_page_questions[1][0], calls], k=3),
                )
            )
    rng.shuffle(pages)
    return pages, questions


def write_pdf(path: Path, pages: list, rng: random.Random) -> None:
    pdf, color, font = FPDF(unit="pt", format=(480, 360)), rng.choice(HEADER_COLORS), rng.choice(("Helvetica", "Times"))
    pdf.set_creation_date(datetime(2026, 1, 1, tzinfo=UTC))  # reproducible bytes, so a second run can resume
    for title, lines in pages:
        pdf.add_page()
        pdf.set_fill_color(*color)
        pdf.rect(0, 0, 480, 64, style="F")
        pdf.set_font(font, "B", 24)
        pdf.set_text_color(255)
        pdf.text(24, 42, title)
        pdf.set_font(font, size=18)
        pdf.set_text_color(0)
        for row, line in enumerate(lines):
            pdf.text(24, 112 + 48 * row, line)
    pdf.output(str(path))


def generate_dataset(output_directory: Path, split: str, count: int) -> None:
    """Writes `documents/` and `questions.jsonl`. Each product gives four questions."""
    rng, names, rows = random.Random(split), list_split_names(split), []
    if count > 4 * len(names):
        raise SystemExit(f"--questions is {count}, but a split has at most {4 * len(names)}.")
    (output_directory / "documents").mkdir(parents=True, exist_ok=True)
    for number, start in enumerate(range(0, (count + 3) // 4, PRODUCTS_PER_CATALOG), 1):
        pages, questions = generate_catalog(names[start : start + PRODUCTS_PER_CATALOG], rng)
        document, titles = f"range{100 * SPLITS.index(split) + number}.pdf", [title for title, _ in pages]
        write_pdf(output_directory / "documents" / document, pages, rng)
        rows += [
            {"question": text, "answer": str(value), "document": document, "pages": [titles.index(t) + 1 for t in gold]}
            for text, value, gold in questions
        ]
    (output_directory / "questions.jsonl").write_text(
        "".join(f"{json.dumps(row)}\n" for row in rows[:count]), encoding="utf-8"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--part", choices=SPLITS, default="train")
    parser.add_argument("--questions", type=int, default=100)
    arguments = parser.parse_args()
    generate_dataset(arguments.out, arguments.part, arguments.questions)
