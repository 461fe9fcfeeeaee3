"""The names that people give their columns. Case, spaces and punctuation do not count."""

import re
import unicodedata
from functools import lru_cache

_ID_ENDINGS = ("id", "idx", "index", "no", "nr", "num", "number", "code", "key", "uuid", "guid", "hash")


def _ids(nouns: str) -> frozenset[str]:
    endings = ("", "s", "ids", "sid", *_ID_ENDINGS)
    return frozenset(
        name for noun in nouns.split() for name in (*(noun + end for end in endings), "id" + noun)
    )


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


USERS = _ids(
    "user customer cust client member visitor reviewer rater reader viewer listener buyer shopper player "
    "household student person subscriber critic liker voter mentor sender follower usuario utilisateur benutzer kunde"
) | _names("uid iduser")
ITEMS = _ids(
    "item movie film product article book song track artist album game anime business restaurant place venue "
    "poi video show course recipe joke beer wine hotel content post listing job repo stock sku isbn mentee "
    "receiver recipient followee ratee producto produit produkt artikel pelicula"
) - {"postcode"} | _names("iid asin parentasin ean upc appid prodid")
_VAGUE_ITEMS = _names("content place stock post posts show job business")
TITLES = _names(
    "title name itemname itemtitle movietitle moviename filmtitle productname producttitle booktitle "
    "gametitle songtitle tracktitle articletitle videotitle coursetitle coursename filmname bookname "
    "trackname songname artistname gamename lineitemname titel titre titulo"
)
DESCRIPTIONS = _names("description productdescription itemdescription label")
RATINGS = _names(
    "rating ratings score stars star rate grade vote overall bookrating userrating movierating starrating reviewscore "
    "reviewrating preference pref answer decision dec like bewertung note nota calificacion valoracion"
)
STRENGTHS = _names(
    "quantity qty count counts cnt plays playcount playcounts listens listencount purchases purchasecount "
    "purchased bought clicks click clicked clickcount views viewcount visits visitcount units unitssold "
    "strength confidence frequency freq times n playtime playtimeforever hours hoursplayed minutes "
    "watchtime checkins interactions orderquantity quantityordered lineitemquantity menge anzahl cantidad "
    "quantite"
)
VALUES = _names("value weight label liked response feedback")  # their look says which kind they are
LOOSE_VALUES = _names("note label feedback response value")  # these may hold something else
EVENTS = frozenset(
    noun + ending
    for noun in ("event", "action", "behavior", "behaviour", "interaction", "activity")
    for ending in ("", "type", "name")
) | _names("feedbacktype")
PEOPLE = _names("username customername customeremail useremail email emailaddress login") | _ids(
    "anonymous userpseudo distinct cookie"
) - _names("anonymous distinct cookie cookies")
TIMES = _names(
    "timestamp ts datetime unixtime unixtimestamp unixreviewtime epoch eventtime eventtimestamp createdat "
    "ratedat timestampms"
)
DATES = _names(
    "date invoicedate orderdate purchasedate reviewdate ratingdate eventdate transactiondate "
    "orderedat datum fecha"
)

# For each role, sets of names from the likeliest down.
ROLES: dict[str, tuple[frozenset[str], ...]] = {
    "user": (
        USERS,
        PEOPLE,
        _names("from fromid sourceid src user1 usera"),
        _ids("session order invoice basket transaction receipt playlist"),
        _names("source"),
    ),
    "item": (
        ITEMS - _VAGUE_ITEMS,
        _names("to toid target targetid dst rated ratedid partner partnerid user2 userb"),
        _names("liked likedid url page"),
        TITLES - {"name"},
        _VAGUE_ITEMS,
    ),
    "rating": (RATINGS, STRENGTHS, VALUES),
    "time": (TIMES, DATES, _names("time when"), _names("day")),
    "event": (EVENTS,),
    "order": (_ids("order invoice basket transaction receipt cart") - _names("orders transactions"),),
}
KNOWN = frozenset().union(
    *(names for tiers in ROLES.values() for names in tiers),
    DESCRIPTIONS,
    _names("id name genre genres category year price group pool capacity rank"),
)
# Alone in a row, "book" or "click" may well be an item. These are not.
TELLING = (
    USERS
    | TITLES
    | _ids("item movie film product sku isbn")
    | {name for name in KNOWN if name.endswith("id")}
)
TELLING |= PEOPLE | ROLES["user"][2] | _names("source asin rating quantity timestamp date")

# Single words, to be looked for inside names.
KINDS = _names("type kind category feedback")
TIME_WORDS = _names("time date timestamp datetime ts dt dat at epoch utc when created")
_CLOCK_WORDS = _names("time clock hour uhrzeit zeit heure hora ora tijd")
EVENT_TIMES = _names("created event order purchase purchased sale sold transaction placed occurred timestamp")
OTHER_TIMES = _names(
    "birth birthday birthdate dob born signup registered registration joined since release released published "
    "expiry expires expiration"
)
MEASURES = _names(
    "price cost amount total tax discount fee revenue shipping weight size day dow week month hour year quarter "
    "position number no num line level age gender channel store latitude longitude"
)
# Single words, to be looked for inside cells.
EVENT_WORDS = _names(
    "view viewed pv pageview click clicked clk cart addtocart buy bought purchase purchased pay checkout "
    "order transaction fav favorite favourite wishlist play played like dislike share skip impression refund"
)
_ASIDES = r"\(.*?\)|\[.*?\]"
_FILLERS = _names("unique hashed external")
_ID_WORDS = _names("sku asin isbn ean upc email username")


@lru_cache(maxsize=4096)
def rank(role: str, name: str) -> int | None:
    """How likely a name is for a role, from 0, the likeliest. An odd rank is a match on a part of the name.

    `Lineitem sku`, `Email (Billing)` and `properties.rating` match by a part. `new_customer` does not.
    """
    whole = {key(name), "".join(word for word in words(name) if word not in _FILLERS)}
    own = words(re.sub(_ASIDES, "", name).rpartition(".")[2])
    parts = {"".join(own)} - {"title", "name"}
    if role in ("user", "item", "order") and own and (own[-1] in _ID_ENDINGS or own[-1] in _ID_WORDS):
        every = words(re.sub(_ASIDES, "", name))
        parts |= {"".join(every[first:]) for first in range(len(every))}
    for tier, names in enumerate(ROLES[role]):
        if whole & names or parts & names:
            return 2 * tier + (not whole & names)
    return None


def last_peer_rank(role: str) -> int:
    """Columns up to this rank name the same thing in other ways, so that a fuller one can stand in."""
    tier = {"user": PEOPLE, "item": TITLES - {"name"}, "time": DATES}.get(role)
    return 0 if tier is None else 2 * ROLES[role].index(tier) + 1


def is_plural(name: str) -> bool:
    """Whether a name such as `items` or `product_ids` promises a list."""
    last = "".join(words(name)[-1:])
    return last in ("list", "basket", "cart", "sequence", "history", "ids") or (
        last.endswith("s") and last[:-1] in ITEMS | TITLES
    )


def names_clock_of(name: str, date_name: str) -> bool:
    """`Time` or `Order Time` may have the times of day of `Order Date`. `Delivery Time` and `Duration` do not."""
    own = {part for word in words(re.sub(_ASIDES, "", name)) for part in word.partition("time") if part}
    others = own - _CLOCK_WORDS - EVENT_TIMES - {"of", "day", "local", "utc"}
    return bool(own & _CLOCK_WORDS) and all(word in key(date_name) for word in others)


def kind_of_value(name: str) -> str | None:
    """Whether a name such as `my_rating` or `NumPlays` speaks of a "rating" or of a "strength"."""
    parts = {*words(name), key(name)}
    if parts & STRENGTHS or parts & {"seconds", "duration", "watched", "played", "listened", "orders"}:
        return "strength"
    averaged = parts & {"avg", "average", "mean", "imdb", "id", "date", "time"}
    return "rating" if key(name) in RATINGS or (parts & {"rating", "stars"} and not averaged) else None


def words(name: str) -> list[str]:
    """`lineItem_SKU2` is line, item, sku and 2."""
    plain = re.sub(r":(token|float)\w*$|[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    return [word.lower() for word in re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", plain)]


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """`Customer ID`, `customer_id` and RecBole's `customer_id:token` are all `customerid`."""
    plain = unicodedata.normalize("NFKD", name).casefold()
    return re.sub(r":(token|float)\w*$|[\W_]", "", plain)
