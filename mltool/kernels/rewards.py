"""Values of choices in a world whose arrays are those of algorithms/reinforcement/mdp.py."""

import numpy as np

from .hashing import uniform


# pythran export sweep(int64[], int64[], int64[], float64[], float64[], float, float64[], float64[])
def sweep(
    first_choices: np.ndarray,
    first_outcomes: np.ndarray,
    successors: np.ndarray,
    chances: np.ndarray,
    rewards: np.ndarray,
    discount: float,
    state_values: np.ndarray,
    values: np.ndarray,
) -> float:
    """Apply Bellman's equation to each state in turn. Returns the largest change."""
    change = 0.0
    for state in range(len(state_values)):
        begin, end = int(first_choices[state]), int(first_choices[state + 1])
        best = 0.0
        for choice in range(begin, end):
            total, stays = 0.0, 0.0
            for outcome in range(int(first_outcomes[choice]), int(first_outcomes[choice + 1])):
                successor = int(successors[outcome])
                total += chances[outcome] * (rewards[outcome] + discount * state_values[successor])
                stays += discount * chances[outcome] * int(successor == state)
            values[choice] = total
            # Staying put is summed at once, as a geometric series, instead of a step in each sweep.
            if 0 < stays < 0.999:
                total += (total - state_values[state]) * stays / (1 - stays)
            best = total if choice == begin else max(best, total)
        change = max(change, abs(best - state_values[state]))
        state_values[state] = best
    return change


def best_choice(values: np.ndarray, begin: int, end: int) -> int:
    best = begin
    for choice in range(begin + 1, end):
        if values[choice] > values[best]:
            best = choice
    return best


def draw(dice: np.ndarray) -> float:
    """`dice` holds a seed, and the number of draws so far."""
    dice[1] += 1
    return uniform(int(dice[0]), int(dice[1]))


def pick(totals: np.ndarray, begin: int, end: int, dice: np.ndarray) -> int:
    """One of a run of items, where `totals[i]` is the sum of the chances before item `i`."""
    if end - begin > 1:
        point = totals[begin] + draw(dice) * (totals[end] - totals[begin])
        while end - begin > 1:
            middle = (begin + end) >> 1
            if totals[middle] <= point:
                begin = middle
            else:
                end = middle
    return begin


def act(first_choices: np.ndarray, values: np.ndarray, state: int, exploration: float, dice: np.ndarray) -> int:
    """The best choice, or now and then any. An end has none, which is -1."""
    begin, end = int(first_choices[state]), int(first_choices[state + 1])
    if begin == end:
        return -1
    luck = draw(dice)
    if luck < exploration:
        return min(end - 1, begin + int(luck / exploration * (end - begin)))
    return best_choice(values, begin, end)


def step(world: tuple, manner: tuple, values: np.ndarray, choice: int, dice: np.ndarray) -> tuple:
    """Make a choice and learn from what follows. Returns the reward and the next choice."""
    first_choices, first_outcomes, successors, totals, rewards = world
    discount, rate, exploration, on_policy = manner
    outcome = pick(totals, int(first_outcomes[choice]), int(first_outcomes[choice + 1]), dice)
    state, reward = int(successors[outcome]), float(rewards[outcome])
    following = act(first_choices, values, state, exploration, dice)
    target = reward
    if following >= 0:
        best = following if on_policy else best_choice(values, int(first_choices[state]), int(first_choices[state + 1]))
        target += discount * values[best]
    values[choice] += rate * (target - values[choice])
    return reward, following


# pythran export practise((int64[], int64[], int64[], float64[], float64[]), (float, float, float, bool), float64[], int, int64[], float64[], float64[])
def practise(
    world: tuple,
    manner: tuple,
    start_totals: np.ndarray,
    most_steps: int,
    dice: np.ndarray,
    values: np.ndarray,
    returns: np.ndarray,
) -> None:
    """An episode for each of `returns`. After each, every choice is tried once, so that no state is left unlearned."""
    for episode in range(len(returns)):
        choice = act(world[0], values, pick(start_totals, 0, len(start_totals) - 1, dice), manner[2], dice)
        total, worth, steps = 0.0, 1.0, 0
        while choice >= 0 and steps < most_steps:
            reward, choice = step(world, manner, values, choice, dice)
            total += worth * reward
            worth *= manner[0]
            steps += 1
        returns[episode] = total
        for tried in range(len(values)):
            step(world, manner, values, tried, dice)
