"""Value iteration and temporal-difference learning in a Markov decision process.

The arrays are those of algorithms/reinforcement/mdp.py. A choice is an action in a state, and its outcomes are the
transitions that it can lead to.
"""

import numpy as np

from .hashing import uniform


# pythran export sweep(int64[], int64[], int64[], float64[], float64[], float, float64[], float64[])
def sweep(
    first_choices: np.ndarray,
    first_outcomes: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    rewards: np.ndarray,
    discount: float,
    state_values: np.ndarray,
    q_values: np.ndarray,
) -> float:
    """Apply Bellman's equation to each state in turn, and return the largest change.

    first_choices: (states + 1,) each state's first choice.
    first_outcomes: (choices + 1,) each choice's first outcome.
    successors, probabilities, rewards: (outcomes,) each one's next state, probability and reward.
    state_values: (states,) updated.
    q_values: (choices,) written.
    """
    change = 0.0
    for state in range(len(state_values)):
        begin, end = int(first_choices[state]), int(first_choices[state + 1])
        best = 0.0
        for choice in range(begin, end):
            total = 0.0
            stays = 0.0
            for outcome in range(int(first_outcomes[choice]), int(first_outcomes[choice + 1])):
                successor = int(successors[outcome])
                total += probabilities[outcome] * (rewards[outcome] + discount * state_values[successor])
                stays += discount * probabilities[outcome] * int(successor == state)
            q_values[choice] = total
            # Staying put is summed at once, as a geometric series, instead of a step in each sweep.
            if 0 < stays < 0.999:
                total += (total - state_values[state]) * stays / (1 - stays)
            best = total if choice == begin else max(best, total)
        change = max(change, abs(best - state_values[state]))
        state_values[state] = best
    return change


def best_choice(q_values: np.ndarray, begin: int, end: int) -> int:
    """Return the greedy choice among those from `begin` to `end`."""
    best = begin
    for choice in range(begin + 1, end):
        if q_values[choice] > q_values[best]:
            best = choice
    return best


def next_uniform(random_state: np.ndarray) -> float:
    """Return the next random number in [0, 1). `random_state` holds a seed, and the number of draws so far."""
    random_state[1] += 1
    return uniform(int(random_state[0]), int(random_state[1]))


def sample_index(cumulative_probabilities: np.ndarray, begin: int, end: int, random_state: np.ndarray) -> int:
    """Return a random index in [begin, end). `cumulative_probabilities[i]` sums the probabilities before index `i`."""
    if end - begin > 1:
        point = cumulative_probabilities[begin] + next_uniform(random_state) * (
            cumulative_probabilities[end] - cumulative_probabilities[begin]
        )
        while end - begin > 1:
            middle = (begin + end) >> 1
            if cumulative_probabilities[middle] <= point:
                begin = middle
            else:
                end = middle
    return begin


def epsilon_greedy(
    first_choices: np.ndarray, q_values: np.ndarray, state: int, exploration: float, random_state: np.ndarray
) -> int:
    """Return the best choice or, with probability `exploration`, any. A terminal state has none, which is -1."""
    begin, end = int(first_choices[state]), int(first_choices[state + 1])
    if begin == end:
        return -1
    draw = next_uniform(random_state)
    if draw < exploration:
        return min(end - 1, begin + int(draw / exploration * (end - begin)))
    return best_choice(q_values, begin, end)


def learn_step(
    mdp: tuple, hyperparameters: tuple, q_values: np.ndarray, choice: int, random_state: np.ndarray
) -> tuple:
    """Make a choice and update its Q-value from what follows. Returns the reward and the next choice."""
    first_choices, first_outcomes, successors, cumulative_probabilities, rewards = mdp
    discount, learning_rate, exploration, on_policy = hyperparameters
    outcome = sample_index(
        cumulative_probabilities, int(first_outcomes[choice]), int(first_outcomes[choice + 1]), random_state
    )
    state = int(successors[outcome])
    reward = float(rewards[outcome])
    next_choice = epsilon_greedy(first_choices, q_values, state, exploration, random_state)
    target = reward
    if next_choice >= 0:
        best = (
            next_choice
            if on_policy
            else best_choice(q_values, int(first_choices[state]), int(first_choices[state + 1]))
        )
        target += discount * q_values[best]
    q_values[choice] += learning_rate * (target - q_values[choice])
    return reward, next_choice


# pythran export practise((int64[], int64[], int64[], float64[], float64[]), (float, float, float, bool), float64[], int, int64[], float64[], float64[])
def practise(
    mdp: tuple,
    hyperparameters: tuple,
    cumulative_starts: np.ndarray,
    max_steps: int,
    random_state: np.ndarray,
    q_values: np.ndarray,
    returns: np.ndarray,
) -> None:
    """Run episodes of SARSA or Q-learning. After each, every choice is tried once, so that no state is left unlearned.

    mdp: the process.
        first_choices, first_outcomes, successors, rewards: as in `sweep`.
        cumulative_probabilities: (outcomes + 1,) the sum of the probabilities before each outcome.
    hyperparameters: (discount, learning_rate, exploration, on_policy).
    cumulative_starts: (states + 1,) the same sums for the probability of starting in each state.
    random_state: (2,) updated: a seed, and the number of draws so far.
    q_values: (choices,) updated.
    returns: (episodes,) written: each episode's discounted return.
    """
    first_choices, _, _, _, _ = mdp
    discount, _, exploration, _ = hyperparameters
    for episode in range(len(returns)):
        state = sample_index(cumulative_starts, 0, len(cumulative_starts) - 1, random_state)
        choice = epsilon_greedy(first_choices, q_values, state, exploration, random_state)
        total = 0.0
        discount_so_far = 1.0
        steps = 0
        while choice >= 0 and steps < max_steps:
            reward, choice = learn_step(mdp, hyperparameters, q_values, choice, random_state)
            total += discount_so_far * reward
            discount_so_far *= discount
            steps += 1
        returns[episode] = total
        for tried in range(len(q_values)):
            learn_step(mdp, hyperparameters, q_values, tried, random_state)
