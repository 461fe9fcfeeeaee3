"""The numbers in Wang, de Vries and Reinders (SIGIR 2006), and the data that they were measured on."""

from collections.abc import Sequence
from itertools import product

import xxhash

from simfuse.arrays.sparse import Sparse

Cell = tuple[str | int | None, ...]

TRAIN_USERS = (100, 200, 300)
GIVEN = (5, 10, 20)
ITEM_LIMITS = (5, 10, 20, None)  # an item has fewer training ratings than this

_MOVIELENS_100K = "59d74f650b59049a"

# Rows are the user and their nearest four, and columns the item and its nearest four.
_TABLE_1 = """
         .58 .56 .55 .54
     .54 .58 .58 .58 .57
     .51 .56 .56 .56 .56
     .51 .57 .57 .57 .56
     .49 .55 .55 .56 .55
"""
_TABLE_2 = """
         .824 .840 .866 .871
    .914 .925 .927 .942 .933
    .917 .921 .931 .935 .927
    .927 .947 .952 .953 .945
    .928 .929 .939 .946 .932
"""
# SF2, SF1, UBVS and IBVS for each number of training users. Columns are item limits, then ratings given.
_TABLE_3 = """
    1.054  .966 1.070    .995  .917  .997    .945 .879 .923   .825 .794 .805
    1.086 1.007 1.097   1.035  .942 1.024    .976 .898 .936   .836 .796 .809
    1.129 1.034 1.117   1.052  .972 1.054    .996 .913 .969   .891 .809 .836
    1.190 1.055 1.131   1.108  .992 1.068   1.066 .954 .977   .938 .842 .842

     .960  .945  .948    .915  .875  .885    .826 .802 .828   .806 .786 .803
     .976  .960  .963    .927  .883  .895    .832 .804 .831   .808 .786 .804
    1.108 1.028 1.024   1.070  .962  .972    .914 .842 .885   .879 .811 .848
    1.187 1.071 1.034   1.122 1.006  .976    .974 .875 .886   .921 .840 .847

     .956  .908  .941    .911  .885  .912    .842 .828 .859   .798 .782 .805
    1.013  .968  .977    .928  .908  .938    .847 .834 .867   .802 .783 .807
    1.024  .971 1.044    .966  .919  .980    .921 .877 .936   .886 .808 .852
    1.117 1.043 1.024   1.044  .990 1.004    .962 .910 .932   .914 .837 .850
"""
# SF2, SCBPCC, AM, PD and PCC; the last four come from Xue et al. 2005. Columns are training users, then given.
_TABLE_4 = """
    .847 .774 .792   .827 .773 .783   .804 .761 .769
    .848 .819 .789   .831 .813 .784   .822 .810 .778
    .963 .922 .887   .849 .837 .815   .820 .822 .796
    .849 .817 .808   .836 .815 .792   .827 .815 .789
    .874 .836 .818   .859 .829 .813   .849 .841 .820
"""

_RANKS = list(product(range(5), repeat=2))[1:]
_CELLS_3 = [
    (method, users, given, limit)
    for users, method, limit, given in product(
        TRAIN_USERS, ("sf2", "sf1", "ubvs", "ibvs"), ITEM_LIMITS, GIVEN
    )
]
_CELLS_4 = list(product(("sf2", "scbpcc", "am", "pd", "pcc"), TRAIN_USERS, GIVEN, [None]))


def _table(cells: Sequence[Cell], numbers: str) -> dict[Cell, float]:
    return dict(zip(cells, map(float, numbers.split()), strict=True))


# Tables 1 and 2 by (user_rank, item_rank), and Tables 3 and 4 by (method, train_users, given, item_limit).
TABLES = {
    "table1": _table(_RANKS, _TABLE_1),
    "table2": _table(_RANKS, _TABLE_2),
    "table3": _table(_CELLS_3, _TABLE_3),
    "table4": _table(_CELLS_4, _TABLE_4),
}


def is_movielens_100k(rated: Sparse) -> bool:
    """By the ratings themselves, whatever the file's name, format or order."""
    digest = xxhash.xxh3_64()
    for array in (rated.starts, rated.columns, rated.values):
        digest.update(array.astype("<f4").tobytes())
    return digest.hexdigest() == _MOVIELENS_100K
