"""Writes films.csv and film-titles.csv. The titles are real; the users and their ratings are simulated."""

from pathlib import Path

import numpy as np
import polars as pl

FILMS = {
    "Sci-Fi": "Alien (1979); The Matrix (1999); Aliens (1986); Blade Runner (1982); The Terminator (1984); "
    "Arrival (2016); The Thing (1982); Gattaca (1997); Moon (2009); Solaris (1972)",
    "Crime": "Heat (1995); The Godfather (1972); Goodfellas (1990); Fargo (1996); Casino (1995); "
    "Chinatown (1974); Collateral (2004); Ronin (1998); Thief (1981); Rififi (1955)",
    "Animation|Comedy": "Toy Story (1995); Finding Nemo (2003); Shrek (2001); Up (2009); Toy Story 2 (1999); "
    "Ratatouille (2007); Coco (2017); Chicken Run (2000); Ponyo (2008); Klaus (2019)",
    "Comedy|Romance": "Amélie (2001); Notting Hill (1999); Groundhog Day (1993); Annie Hall (1977); "
    "Roman Holiday (1953); Clueless (1995); Moonstruck (1987); Emma (1996); Sabrina (1954); Roxanne (1987)",
    "Horror": "The Shining (1980); Psycho (1960); Get Out (2017); Halloween (1978); Scream (1996); "
    "The Exorcist (1973); Carrie (1976); Hereditary (2018); Suspiria (1977); Nosferatu (1922)",
    "Western": "Unforgiven (1992); The Good, the Bad and the Ugly (1966); True Grit (2010); High Noon (1952); "
    "The Searchers (1956); Rio Bravo (1959); Tombstone (1993); Shane (1953); Stagecoach (1939); Django (1966)",
}
USERS = 300
FIRST_SECOND, SECONDS = 1_704_067_200, 2 * 365 * 86_400


def main() -> None:
    random = np.random.default_rng(0)
    titles = [(title, genres) for genres, names in FILMS.items() for title in names.split("; ")]
    genre, fame = np.divmod(np.arange(len(titles)), 10)
    quality = random.normal(0, 0.3, len(titles)) - 0.04 * fame
    rows = []
    for user in range(1, USERS + 1):
        taste, generosity = random.normal(0, 1, len(FILMS))[genre], random.normal(3.1, 0.35)
        appeal = np.exp(1.3 * taste) / (2 + fame)
        for film in np.sort(random.choice(len(titles), random.integers(4, 24), False, appeal / appeal.sum())):
            stars = generosity + quality[film] + 0.75 * taste[film] + random.normal(0, 0.5)
            rows.append(
                (user, film + 1, int(np.clip(round(stars), 1, 5)), FIRST_SECOND + random.integers(SECONDS))
            )
    folder = Path(__file__).parent
    pl.DataFrame(rows, ["user", "film", "rating", "time"], orient="row").write_csv(folder / "films.csv")
    catalogue = pl.DataFrame(titles, ["title", "genres"], orient="row").with_row_index("film", 1)
    catalogue.write_csv(folder / "film-titles.csv")


if __name__ == "__main__":
    main()
