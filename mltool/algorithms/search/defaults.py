"""Which search algorithm suits a problem, when the user names none."""

from mltool.interfaces.search_space import SearchSpace

MAX_RANDOM_KEYS_FOR_DE = 20  # Longer permutations need the operators of `ga`.
MAX_DIMENSIONS_FOR_CMA = 200
SMALL_BUDGET_PER_DIMENSION = 500  # Below this many evaluations, CMA-ES is preferred for its quicker start.


def default_searcher(space: SearchSpace, *, objectives: int, budget: int, may_have_plateaus: bool) -> str:
    """Return the registry name of the algorithm for this space, number of objectives and budget of evaluations.

    `may_have_plateaus` rules out CMA-ES, which stalls where the objective is flat, as a tree model's predictions are.
    """
    if objectives > 1:
        return "nsga2"
    if space.cities:
        return "aco"
    is_ordered = space.single & ~space.unordered & (space.cardinalities != 1)
    random_keys = (~space.single).sum()
    if not is_ordered.any() or random_keys > MAX_RANDOM_KEYS_FOR_DE:
        return "ga"
    is_continuous = (space.cardinalities <= 1).all()
    has_small_budget = budget < SMALL_BUDGET_PER_DIMENSION * space.width
    if is_continuous and has_small_budget and space.width <= MAX_DIMENSIONS_FOR_CMA and not may_have_plateaus:
        return "cma-es"
    return "de"
