"""Writes orders.csv, events.csv and class-ratings.csv. The shop, its customers and the class are simulated."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

AISLES = {
    "T": ["Green tea", "Earl Grey", "Teapot", "Tea strainer", "Honey", "Shortbread"],
    "C": ["Coffee beans", "Hand grinder", "Paper filters", "Pour-over cone", "Milk jug", "Espresso cups"],
    "B": ["Bread flour", "Dried yeast", "Loaf tin", "Proving basket", "Dough scraper", "Sea salt"],
    "P": ["Spaghetti", "Tinned tomatoes", "Olive oil", "Parmesan", "Grater", "Dried oregano"],
}
FILMS = [
    ["Alien", "The Matrix", "Blade Runner", "Arrival"],
    ["Amélie", "Notting Hill", "Before Sunrise", "Roman Holiday"],
    ["Heat", "Fargo", "Chinatown", "The Godfather"],
]
PUPILS = ["Ana", "Ben", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hana", "Ivo", "Jo", "Kai", "Lena"]

chance = random.Random(0)


def write(name, rows, delimiter=","):
    with (Path(__file__).parent / name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)


def shop():
    orders = [["Order No", "Date", "Customer ID", "SKU", "Description", "Quantity"]]
    events = [["visitor", "sku", "event"]]
    favourites = {customer: chance.sample(list(AISLES), 2) for customer in range(501, 561)}
    for order in range(1001, 1161):
        date = datetime(2025, 3, 1, 9) + timedelta(hours=13 * (order - 1001))
        customer = chance.choice(list(favourites))
        aisle = chance.choices(favourites[customer], (3, 1))[0]
        buyer = "" if chance.random() < 0.1 else customer
        for shelf in sorted(set(chance.choices(range(6), (6, 5, 4, 3, 2, 2), k=3))):
            sku, name, quantity = f"{aisle}{shelf + 1}", AISLES[aisle][shelf], chance.choice((1, 1, 1, 2, 3))
            orders.append([order, date, buyer, sku, name, quantity])
            if chance.random() < 0.04:
                orders.append([order, date + timedelta(days=2), buyer, sku, name, -quantity])
            events += [
                [customer, sku, event] for event in ("view", "cart", "buy")[: chance.choice((1, 1, 2, 3))]
            ]
    write("orders.csv", orders)
    write("events.csv", events)


def film_class():
    rows = [
        ["Film club, spring term (simulated)"],
        [],
        ["", *(film for group in FILMS for film in group), "Seen"],
    ]
    for number, pupil in enumerate(PUPILS):
        stars = [chance.gauss(4.5 if at == number % 3 else 2.5, 0.5) for at in range(3) for _ in FILMS[at]]
        cells = [
            f"{min(round(2 * one) / 2, 5):g}".replace(".", ",") * (chance.random() < 0.7) for one in stars
        ]
        rows.append([pupil, *cells, sum(map(bool, cells))])
    write("class-ratings.csv", rows, ";")


if __name__ == "__main__":
    shop()
    film_class()
