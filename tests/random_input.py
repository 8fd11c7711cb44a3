"""Seeded damage, for the tests that a parser takes its input or refuses it clearly."""


def mutated(rng, whole, pieces):
    """Text or bytes, with up to three of the pieces put in or written over what was there."""
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(whole) + 1)
        whole = whole[:at] + rng.choice(pieces) + whole[at + rng.choice([0, 0, 1, 5]) :]
    return whole
