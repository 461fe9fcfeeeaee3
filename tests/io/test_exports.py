"""The layouts that real tools write. Each is read rightly, or refused with advice that works."""

import json
from pathlib import Path

import polars as pl
import pytest

from simfuse import SimfuseError, read
from simfuse.io.query_files import read_history_table
from simfuse.io.read import read_events

EXPORTS = Path(__file__).with_name("exports")


def roles(ratings):
    return " ".join(f"{role}={name}" for role, name in ratings.reading["columns"].items())


def size(ratings):
    return len(ratings.users), len(ratings.items), ratings.reading["rows"]


AMAZON = "user=customer_id item=product_id rating=star_rating time=review_date"
MOVIES = "user=userId item=movieId rating=rating"
READINGS = {
    "amazon-us.tsv": AMAZON,
    "amazon-us-one-quote.tsv": AMAZON,
    "api-wrapped.json": "user=user_id item=item_id rating=rating",
    "counter-time.tsv": "user=1 item=2 rating=3",
    "dunnhumby.csv": "user=household_key item=PRODUCT_ID rating=QUANTITY time=DAY order=BASKET_ID",
    "event-third.csv": "user=1 item=2 time=4 event=3",
    "events-sparse-quantity.csv": "user=user_id item=item_id rating=quantity time=timestamp event=event",
    "foursquare.csv": "user=userId item=venueId time=utcTimestamp",
    "ga4-nested.jsonl": "user=user_pseudo_id item=items.item_id time=event_timestamp event=event_name",
    "gorse.jsonl": "user=UserId item=ItemId time=Timestamp event=FeedbackType",
    "hm.csv": "user=customer_id item=article_id time=t_dat",
    "instacart.csv": "user=order_id item=product_id",
    "konect.tsv": "user=1 item=2 rating=3 time=4",
    "list-in-cell.csv": "user=customerId item=products",
    "list-in-cell-python.csv": "user=order_id item=items",
    "mongo.jsonl": "user=userId item=productId rating=rating time=createdAt",
    "ncf.rating": "user=1 item=2",
    "numpy-savetxt.txt": "user=1 item=2 rating=3",
    "olist-merged.csv": "user=customer_unique_id item=product_id rating=review_score "
    "time=order_purchase_timestamp order=order_id",
    "pandas-default-index.csv": "user=2 item=3 rating=4",
    "pandas-index-no-header.csv": "user=2 item=3",
    "pandas-numbered-header.csv": "user=1 item=2 rating=3",
    "parts-joined.csv": MOVIES,
    "segment-nested.jsonl": "user=userId item=properties.product_id time=timestamp event=event",
    "shopify-orders.csv": "user=Email item=Lineitem sku rating=Lineitem quantity time=Created at order=Name",
    "spark-c0.csv": "user=_c0 item=_c1 rating=_c2 time=_c3",
    "spark-folder": MOVIES,
    "steam-named.csv": "user=user-id item=game-title rating=value event=behavior-name",
    "steam200k.csv": "user=1 item=2 rating=4 event=3",
    "time-second.csv": "user=1 item=3 time=2",
    "woo-lookup.csv": "user=customer_id item=product_id rating=product_qty time=date_created order=order_id",
    "woo-orders.csv": "user=Email (Billing) item=SKU rating=Quantity (- Refund) time=Order Date order=Order Number",
    "yoochoose-clicks.dat": "user=1 item=3 time=2",
}


@pytest.mark.parametrize("name", READINGS)
def test_an_export_needs_no_options(name, either_size):
    ratings = read(EXPORTS / name)
    assert (roles(ratings), size(ratings)) == (READINGS[name], (8, 9, 64 if "steam" in name else 32))


@pytest.mark.parametrize(
    ("name", "advice", "options", "rows"),
    [
        ("baskets.csv", "--rows basket", {"rows": "basket"}, 26),
        ("adjacency.txt", "--rows user", {"rows": "user"}, 26),
        ("google-forms.csv", "--wide users", {"wide": "users"}, 32),
    ],
)
def test_the_advice_works(name, advice, options, rows):
    with pytest.raises(SimfuseError, match=advice):
        read(EXPORTS / name)
    assert size(read(EXPORTS / name, **options)) == (8, 9, rows)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("netflix-blocks.txt", "blocks of lines"),
        ("matrix-market.mtx", "Matrix Market"),
        ("spark-rdd-clicks.txt", "tuples"),
        ("pandas-to-json.json", "not a list of records"),
    ],
)
def test_rare_layouts_are_refused_with_their_cause(name, cause):
    with pytest.raises(SimfuseError, match=cause):
        read(EXPORTS / name)


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("pandas-default-index.csv", "only numbers the rows"),
        ("spark-c0.csv", "only numbers the columns"),
        ("parts-joined.csv", "1 repeat of the header"),
        ("konect.tsv", "2 rows above the table"),
        ("hm.csv", "numbers in column 'price'"),
        ("full-zero-one.csv", "--missing 0"),
    ],
)
def test_what_is_left_out_is_said(name, note):
    assert note in " ".join(read(EXPORTS / name).reading["notes"])


def test_ids_come_out_as_people_know_them():
    assert read(EXPORTS / "numpy-savetxt.txt").users[0] == 501
    for name, options in (("google-forms.csv", {"wide": "users"}), ("list-in-cell-python.csv", {})):
        assert read(EXPORTS / name, **options).items[0] == "Amber Kettle"


def test_numbers_beside_named_ids_are_not_dropped():
    ratings = read(EXPORTS / "lastfm360k.tsv", user_col=1, item_col=3)
    assert (roles(ratings), ratings.feedback) == ("user=1 item=3 rating=4", "implicit")


def test_a_much_repeated_na_is_nobody(either_size):
    ratings = read(EXPORTS / "diginetica-na.csv")
    assert (len(ratings.users), ratings.reading["skipped"]) == (3, {"no_user": 20})


def test_a_users_line_gives_the_order_of_their_items(file):
    events, _ = read_events(file("user,items\nana,c,a\nbob,b\nana,b\n"), rows="user")
    assert events.drop("value").rows() == [("ana", "c", 1), ("ana", "a", 2), ("bob", "b", 1), ("ana", "b", 3)]
    assert size(read(file("milk tea jam\ntea\njam tea\nmilk\n"), rows="basket")) == (4, 3, 7)
    assert size(read([["milk", "tea"], ["tea"]], rows="basket")) == (2, 2, 3)


def log(line, header="", rows=48):
    """Twelve users with four items each, in orders of two lines."""
    lines = [
        line.format(
            n=n,
            user=500 + n // 4,
            item=(item := 7000 + (n // 4 + 3 * (n % 4)) % 13),
            group=item % 3 + 9100,
            order=9000 + n // 2,
            line=n % 2 + 1,
            stars=1 + n * 7 % 5,
            plays=1 + n**3 % 401,
            epoch=1_700_000_000 + 4001 * n,
            date=f"2024-03-{13 + n % 15}",
            event=("view", "view", "cart", "purchase")[n % 4],
            word=("aa", "bb")[n % 3 == 0],
            money=f"{item % 7 + 2}.50",
            clock=f"{9 + n % 9:02}:15:00",
            paid=9000 + n if n % 4 == 3 else "",
            rare=n // 4 if n < 8 else "",
        )
        for n in range(rows)
    ]
    return "\n".join([header] * bool(header) + lines) + "\n"


@pytest.mark.parametrize(
    ("line", "header", "expected"),
    [
        ("{epoch},{user},{item},{stars}", "", "user=2 item=3 rating=4 time=1"),
        ("{user},{epoch},{item}", "", "user=1 item=3 time=2"),
        ("{date},{user},{item}", "", "user=2 item=3 time=1"),
        ("{event},{user},{item}", "", "user=2 item=3 event=1"),
        ("shop,{user},{item},{stars}", "", "user=2 item=3 rating=4"),
        ("{user},{n},{item}", "", "user=1 item=3"),
        ("{user},{item},{stars},{n}", "", "user=1 item=2 rating=3 time=4"),
        ("{user},{item},{group},{event},{epoch}", "", "user=1 item=2 time=5 event=4"),
        ("{user},150000{item},{stars}", "", "user=1 item=2 rating=3"),
        ("{user} {item} {stars}", "# Ratings\n# user item rating", "user=user item=item rating=rating"),
        ('"{n}",{user},{item}', '"","V1","V2"', "user=V1 item=V2"),
        ("{rare},c{user},{item}", "user_id,anonymous_id,item_id", "user=anonymous_id item=item_id"),
        (
            "{order},c{user},{item}",
            "order_id,billing_email,sku",
            "user=billing_email item=sku order=order_id",
        ),
        ("{order},{line},{word},{item}", "order,Item #,new_customer,Item Name", "user=order item=Item Name"),
        ("{n},{user},{item}", "item_id,customer_id,product_id", "user=customer_id item=product_id"),
        ("{user},{item},{line}", "user,item,order", "user=user item=item"),
        ("{user},{item},{date}", "user,item,birth_date", "user=user item=item"),
        ("{user},{item},10.1.{stars}.{n}", "user,item,address", "user=user item=item"),
        ("{user},{item},{event}", "user,item,type", "user=user item=item event=type"),
        ("{user},{item},{stars}", "user,event,rating", "user=user item=event rating=rating"),
        ("{user},{item},{group},x", "user,item,review_count,shop", "user=user item=item"),
    ],
)
def test_names_and_contents_choose_together(line, header, expected, file):
    assert roles(read(file(log(line, header)))) == expected


# The headers are those of real shops' tools and public data sets.
@pytest.mark.parametrize(
    ("header", "line", "expected"),
    [
        (
            "timestamp,visitorid,event,itemid,transactionid",
            "{epoch}000,{user},{event},{item},{paid}",
            "user=visitorid item=itemid time=timestamp event=event order=transactionid",
        ),
        (
            "event_time,event_type,product_id,category_id,category_code,brand,price,user_id,user_session",
            "{date} {clock} UTC,{event},{item},{group},a.b,acme,{money},{user},s{order}",
            "user=user_id item=product_id time=event_time event=event_type",
        ),
        (
            "amazon-order-id,merchant-order-id,purchase-date,last-updated-date,url,product-name,sku,asin,quantity",
            "1-{order},,{date}T{clock}+00:00,{date}T20:00:00+00:00,,Mug {item},S{item},B{item},{line}",
            "user=amazon-order-id item=sku rating=quantity time=purchase-date",
        ),
        (
            "amazon-order-id,shipment-item-id,amazon-order-item-id,purchase-date,buyer-email,sku,quantity-shipped",
            "1-{order},D{n},9{n},{date},{user}@example.com,S{item},{stars}",
            "user=buyer-email item=sku rating=quantity-shipped time=purchase-date order=amazon-order-id",
        ),
        (
            "Member_number,Date,itemDescription",
            "{user},{date},milk {item}",
            "user=Member_number item=itemDescription time=Date",
        ),
        (
            "Member_number,Date,itemDescription,itemCategory",
            "{user},{date},milk {item},c{group}",
            "user=Member_number item=itemDescription time=Date",
        ),
        (
            "Row ID,Order ID,Order Date,Ship Date,Customer ID,Customer Name,Product ID,Product Name,Sales,Quantity",
            "{n},CA-{order},{date},{date},C-{user},Name {user},P-{item},Mug {item},{money},{stars}",
            "user=Customer ID item=Product ID rating=Quantity time=Order Date order=Order ID",
        ),
        (
            "Sale Date,Item Name,Buyer,Quantity,Price,Transaction ID,Listing ID,Date Paid,Date Shipped,Order ID,SKU",
            "{date},Mug {item},b{user},{stars},{money},77{n},{item},{date},{date},{order},",
            "user=Buyer item=Listing ID rating=Quantity time=Sale Date order=Order ID",
        ),
        (
            "Date,Time,Item,Qty,SKU,Net Sales,Transaction ID,Event Type,Customer ID,Customer Name,Unit,Count",
            "{date},{clock},Tea {item},{stars},,${money},t{order},Payment,c{user},Name {user},ea,{stars}",
            "user=Customer ID item=Item rating=Qty time=Date clock=Time event=Event Type order=Transaction ID",
        ),
        (
            "user_id,video_id,play_duration,video_duration,time,date,timestamp,watch_ratio",
            "{user},{item},{plays},{item}0,{date} {clock}.438,20200705,{epoch}.438,0.{plays}",
            "user=user_id item=video_id rating=play_duration time=timestamp",
        ),
        (
            "Id,ProductId,UserId,ProfileName,HelpfulnessNumerator,Score,Time,Summary",
            '{n},B{item},A{user},"Ana ""{user}""",{line},{stars},{epoch},"Good, cheap"',
            "user=UserId item=ProductId rating=Score time=Time",
        ),
        (
            "user_id,book_id,is_read,rating,is_reviewed",
            "{user},{item},1,{stars},0",
            "user=user_id item=book_id rating=rating",
        ),
    ],
)
def test_more_layouts(header, line, expected, file):
    ratings = read(file(log(line, header)))
    assert (roles(ratings), len(ratings.items), len(ratings)) == (expected, 13, 48)


def test_visits_that_hold_their_events():
    steps = [
        {"aid": 5, "ts": 1_700_000_000, "type": "clicks"},
        {"aid": 6, "ts": 1_700_000_009, "type": "carts"},
    ]
    ratings = read([{"session": 1, "events": steps}, {"session": 2, "events": steps[:1]}])
    assert roles(ratings) == "user=session item=events.aid time=events.ts event=events.type"
    assert ratings.to_events()["event"].to_list() == ["clicks", "carts", "clicks"]


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("r{n},{user},{item}", {"user_col": 2, "item_col": 3}),
        ("{order},{user},{item}", {"user_col": 2, "item_col": 3}),
        ("{user},{stars},{item}", {"user_col": 1, "item_col": 3}),
        ("u{user},{date}T{clock}Z,a{group},Band {group},t{item},Song {item}", {"user_col": 1, "item_col": 5}),
        ("{word},{user},{item}", {"user_col": 2, "item_col": 3}),
        ("{user},{item},{line},{plays}", {"user_col": 1, "item_col": 2}),
    ],
)
def test_a_doubtful_guess_is_refused_and_naming_the_columns_settles_it(line, options, file):
    with pytest.raises(SimfuseError, match="--user-col and --item-col"):
        read(file(log(line)))
    assert size(read(file(log(line)), **options)) == (12, 13, 48)


def test_the_first_rows_do_not_decide_that_a_column_is_constant_or_empty(file):
    text = "".join(f"{n // 1100},{n % 1300},{1 + n * 7 % 5}\n" for n in range(3000))
    assert roles(read(file(text))) == "user=1 item=2 rating=3"
    late = "".join(f"{n % 50 if n > 1100 else ''},{n // 3},{n % 31}\n" for n in range(3000))
    assert roles(read(file("user,session,item\n" + late))) == "user=user item=item"


def test_a_named_order_is_the_user_only_if_there_is_no_other(file):
    assert roles(read(file(log("{order},{item}", "bon,sku")), order_col="bon")) == "user=bon item=sku"
    with_people = file(log("{order},{user},{item}", "bon,fan,sku"))
    assert roles(read(with_people, order_col="bon")) == "user=fan item=sku order=bon"


def test_counts_that_are_mostly_one_are_no_attribute_of_the_item(file):
    text = "".join(
        f"{n // 4},{n if n > 20 else n % 10},{40 + n if n % 23 == 22 else 1}\n" for n in range(200)
    )
    assert roles(read(file(text))) == "user=1 item=2 rating=3"


def test_a_test_file_may_have_one_row_a_user(file):
    events, _ = read_events(file(log("{n},{item},{epoch}")))
    assert events["user"].to_list() == list(range(48))


def test_one_id_with_most_rows_is_pointed_out(file):
    text = log("{user},{item}", "user,item") + log("guest,{item}")
    assert "'guest' has 50% of the rows" in read(file(text)).reading["notes"][-1]


@pytest.mark.parametrize(
    ("name", "cells", "items"),
    [
        ("item", ["Matrix, The", "Birds, The", "Up"], ["Birds, The", "Matrix, The", "Up"]),
        ("item", ["1|2", "2|1"], ["1|2", "2|1"]),
        ("item", ["[REC]", "[Untitled]"], ["[REC]", "[Untitled]"]),
        ("item", ["a;b", "b;c;a", "c"], ["a", "b", "c"]),
        ("skus", ["{1,2}", "{3}", "{}"], [1, 2, 3]),
        ("items", ['["Up, Up", "Heat"]', "['It\\'s' 'Heat']"], ["Heat", "It's", "Up, Up"]),
        ("item_ids", ["1 2", "3"], [1, 2, 3]),
    ],
)
def test_lists_in_a_cell_are_told_from_titles(name, cells, items, file):
    frame = pl.DataFrame({"user": range(len(cells)), name: cells})
    assert read(file(frame.write_csv())).items.values.to_list() == items


ORDERS = [
    {"customer": {"id": 1}, "lines": [{"sku": "a", "quantity": 2}, {"sku": "b", "quantity": 3}]},
    {"customer": {"id": 2}, "lines": [{"sku": "a", "quantity": 1}]},
    {"customer": {"id": 3}, "lines": []},
]


def test_the_lines_of_nested_orders_keep_their_quantities(file):
    pl.DataFrame(ORDERS).write_parquet(parquet := file("", "orders.parquet"))
    lines = file("\n".join(map(json.dumps, ORDERS)), "orders.jsonl")
    wrapped = file(json.dumps({"data": {"orders": ORDERS}, "count": 3}, indent=1), "orders.json")
    for source in (ORDERS, parquet, lines, wrapped):
        assert read(source).to_events().rows() == [(1, "a", 2), (1, "b", 3), (2, "a", 1)]


def test_stray_quotes_and_real_ones_across_blocks(file, tiny_blocks):
    notes = ['"Sturdy, they said', 'Fits a 12"', "fine", '"So-so" at best'] + ["fine"] * 37
    strays = "".join(f"{n % 9}\t{n}\t{notes[n % 41]}\tx\n" for n in range(2000))
    real = "".join(
        f'{n % 9},{n},"one\ntwo, three"\n' if n % 50 == 0 else f"{n % 9},{n},x\n" for n in range(2000)
    )
    for text in ("user\titem\ttext\tshop\n" + strays + "Total\n", "user,item,text\n" + real):
        assert read(file(text)).items.values.to_list() == list(range(2000))
    with pytest.raises(SimfuseError, match="line 2042: there are 4 fields"):
        read(file("user,item,text\n" + real + "1,2,3,4\n"))


def test_ranked_choices_from_a_form(file):
    form = "Timestamp,Email,Name,First choice,2nd choice\n" + "".join(
        f"3/14/2024 10:00,{row[0]}@example.com,{row}\n" for row in ("Ana,Cy,", "Bob,Ana,Ana", "Ana,Bob,Cy")
    )
    ratings = read(file(form))
    assert ratings.schema.ranked
    assert ratings.to_events().rows() == [("Ana", "Bob", 1), ("Ana", "Cy", 0.5), ("Bob", "Ana", 1)]


def test_a_history_is_read_by_the_column_that_matches(file):
    ratings = read(EXPORTS / "ids-train.csv", items=EXPORTS / "titles-items.csv")
    history, notes = read_history_table(EXPORTS / "letterboxd.csv", ratings)
    assert history.row(0) == ("Amber Kettle (1990)", "2024-03-01", "3.5")
    assert notes == ["Matched 9 of the 9 items in column 'Name' of letterboxd.csv."]
    history, notes = read_history_table(EXPORTS / "goodreads-library.csv", ratings)
    assert history.select("item", "rating", "event").rows()[:2] == [
        ("7001", None, "seen"),
        ("7008", "5", None),
    ]
    with pytest.raises(SimfuseError, match=r"Nothing in letterboxd.csv.*no titles"):
        read_history_table(EXPORTS / "letterboxd.csv", read(EXPORTS / "ids-train.csv"))


def test_ignored_items_are_kept_as_ids(file):
    titles = {7000: "Postage", 7001: "Mug", 9: "Bag"}
    for ignored in (file("sku\n7000\n9\n", "ignored.csv"), [7000, "9"]):
        ratings = read(file(log("{user},{item}", "user,item")), ignore_items=ignored, items=titles)
        assert (ratings.items.find(7000), len(ratings), ratings.options.ignore_items) == (
            -1,
            44,
            ["7000", "9"],
        )
        assert ratings.catalogue.ids.values.to_list() == [7001]
