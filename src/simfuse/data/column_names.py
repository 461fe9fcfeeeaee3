"""The names that people give their columns. Case, spaces and punctuation do not count."""

import re
import unicodedata


def _ids(words: str) -> frozenset[str]:
    endings = ("", "id", "idx", "index", "no", "nr", "num", "number", "code", "key", "uuid")
    return frozenset(
        name for word in words.split() for name in (*(word + end for end in endings), "id" + word, word + "s")
    )


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


USERS = _ids(
    "user customer cust client member visitor reviewer rater reader viewer listener buyer shopper player "
    "student person subscriber critic liker voter mentor sender follower usuario utilisateur benutzer kunde"
) | _names("uid iduser")
ITEMS = _ids(
    "item movie film product article book song track artist album game anime business restaurant place venue "
    "poi video show course recipe joke beer wine hotel content post listing job repo stock sku isbn mentee "
    "receiver recipient followee ratee producto produit produkt artikel pelicula"
) - {"postcode"} | _names("iid asin parentasin ean upc appid prodid")
_VAGUE_ITEMS = _names("content place stock post posts show job business")
TITLES = _names(
    "title name itemname itemtitle movietitle moviename filmtitle productname producttitle booktitle "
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
EVENTS = _names("event eventtype eventname action actiontype behavior behaviour behaviortype interaction")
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
        _names("username customername customeremail email login from fromid source sourceid src user1 usera"),
        _ids("session order invoice basket transaction receipt playlist"),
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
TELLING |= ROLES["user"][1] | _names("asin rating quantity timestamp date")


def kind_of_value(name: str) -> str | None:
    """Whether a name such as `my_rating` or `NumPlays` speaks of a "rating" or of a "strength"."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)} | {key(name)}
    if words & STRENGTHS or words & {"seconds", "duration", "watched", "played", "listened", "orders"}:
        return "strength"
    averaged = words & {"avg", "average", "mean", "imdb", "id", "date", "time"}
    return "rating" if key(name) in RATINGS or (words & {"rating", "stars"} and not averaged) else None


def key(name: str) -> str:
    """`Customer ID`, `customer_id` and RecBole's `customer_id:token` are all `customerid`."""
    plain = unicodedata.normalize("NFKD", name).casefold()
    return re.sub(r":(token|float)\w*$|[\W_]", "", plain)
