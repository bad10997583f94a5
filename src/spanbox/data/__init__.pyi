from .builder import build as build
from .builder import convert as convert
from .checks import check as check
from .fixer import fix as fix
from .merger import merge as merge
from .splits import split as split
from .statistics import stats as stats
