from .building import build as build
from .building import convert as convert
from .checking import check as check
from .counting import stats as stats
from .merging import merge as merge
from .splitting import split as split
