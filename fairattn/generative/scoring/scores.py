"""FID and KID across clients (Wang et al. 2023): each client's, their average, and against the pooled data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fairattn.errors import FairattnError, listing, warn
from fairattn.generative.scoring import frechet
from fairattn.generative.scoring.features import checked_features
from fairattn.generative.scoring.frechet import Moments, Pool
from fairattn.generative.scoring.kernels import Kernel


@dataclass(frozen=True)
class ClientScores:
    name: str
    n: int
    weight: float
    fid: float
    kid: float


@dataclass(frozen=True)
class Scores:
    fid_avg: float
    fid_all: float
    fid_gap: float  # fid_avg - fid_all
    kid_avg: float
    kid_all: float | None  # summaries do not hold what it takes
    n: int  # generated samples
    clients: tuple[ClientScores, ...]
    barycenter: np.ndarray | None = None  # the covariance that fid_avg favours
    fid_avg_bound: float | None = None  # the paper's form through the barycenter, which is an upper bound

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(replace(self, barycenter=None)).items() if key != "barycenter"}


@dataclass(frozen=True)
class Summary:
    """All that one client tells a server. The scores go by generator."""

    name: str
    moments: Moments
    fid: dict[str, float]
    kid: dict[str, float]


def distributed_scores(
    clients: Sequence[Any] | Mapping[Any, Any],
    generated: Any,
    *,
    weights: Sequence[float] | None = None,
    kernel: str = "polynomial",
    bandwidth: float | None = None,
    unbiased: bool = True,
    barycenter: bool = False,
) -> Scores:
    """FID and KID of generated features against each client's, averaged over the clients and against their pool.

    Parameters
    ----------
    clients : list or dict of arrays of shape (samples, features)
        Each client's real features.
    generated : array of shape (samples, features)
        From the same encoder.
    weights : sequence of float, optional
        One for each client, summing to 1. By default clients count by their size.
    kernel : "polynomial" or "gaussian"
        KID's.
    bandwidth : float, optional
        The Gaussian kernel's. By default the root of the number of features.
    unbiased : bool
        Without it, covariances divide by n and a point is also paired with itself: the plug-in estimates, for which
        the paper's identities are exact.
    barycenter : bool
        Whether to add the covariance that the average FID favours, and `fid_avg_bound`.

    Examples
    --------
    >>> import numpy as np
    >>> from fairattn.generative import distributed_scores
    >>> left, right, generated = np.random.default_rng(0).normal(size=(3, 2000, 2))
    >>> scores = distributed_scores([left - 1, right + 1], generated)
    >>> round(scores.fid_avg), round(scores.fid_all)
    (2, 1)
    """
    if getattr(clients, "ndim", None) == 2:
        raise FairattnError("`clients` is one array of features. Pass a list of them, as in [features].")
    named = clients if isinstance(clients, Mapping) else {f"client {n}": rows for n, rows in enumerate(clients, 1)}
    scorer = Scorer({"generated": generated}, Kernel(kernel, bandwidth, unbiased))
    return scorer.scores({str(name): rows for name, rows in named.items()}, weights, barycenter)["generated"]


class Scorer:
    """Holds what is known of the generators, which every client needs."""

    def __init__(self, generators: Mapping[str, Any], kernel: Kernel) -> None:
        self.kernel = kernel
        self.width: int | None = None
        self.summaries: list[Summary] = []
        self._features: dict[str, np.ndarray] = {}
        for name, values in generators.items():
            self._features[name] = checked_features(values, f"The generator {name!r}", self.width)
            self.width = self._features[name].shape[1]
        self.moments = {name: Moments.of(rows, kernel.unbiased) for name, rows in self._features.items()}
        self._within = {name: kernel.within(rows) for name, rows in self._features.items()}
        if kernel.name == "gaussian" and any(value < 1e-6 for value in self._within.values()):
            warn(
                "The Gaussian kernel is 0 for nearly all pairs of samples, so KID says nothing. Raise the bandwidth "
                "to about the typical distance between them."
            )

    def _checked(self, clients: Mapping[str, Any]) -> dict[str, np.ndarray]:
        if not clients:
            raise FairattnError("There are no clients to score against. Give at least one.")
        real = {name: checked_features(rows, f"The client {name!r}", self.width) for name, rows in clients.items()}
        if few := [name for name, rows in [*real.items(), *self._features.items()] if len(rows) <= rows.shape[1]]:
            warn(
                f"There are no more samples than the {self.width:,} features in {listing(few, 4)}, so FID comes out "
                "much too high. Go by KID, or add samples."
            )
        return real

    def _summary(self, name: str, features: np.ndarray, within: float) -> Summary:
        moments = Moments.of(features, self.kernel.unbiased)
        fid = {generator: other.distance_to(moments) for generator, other in self.moments.items()}
        kid = {
            generator: within + self._within[generator] - 2 * self.kernel.between(features, rows)
            for generator, rows in self._features.items()
        }
        return Summary(name, moments, fid, kid)

    def scores(
        self,
        clients: Mapping[str, Any],
        weights: Sequence[float] | None,
        barycenter: bool,
        keep_summaries: bool = False,
    ) -> dict[str, Scores]:
        real = self._checked(clients)
        shares = checked_weights(weights, [len(rows) for rows in real.values()])
        within = [self.kernel.within(rows) for rows in real.values()]
        summaries: Iterable[Summary] = map(self._summary, real, real.values(), within)
        if keep_summaries:  # otherwise one covariance is in memory at a time
            summaries = self.summaries = list(summaries)
        combined = combine(summaries, shares, self.moments, self.kernel.unbiased, barycenter)
        # Every other term of KID-all is in KID-avg too.
        offset = float(np.dot(shares, within)) - self.kernel.within_pool(list(real.values()), shares, within)
        return {name: replace(scores, kid_all=scores.kid_avg - offset) for name, scores in combined.items()}


def checked_weights(weights: Sequence[float] | None, counts: Sequence[int]) -> list[float]:
    if weights is None:
        return [count / sum(counts) for count in counts]
    shares = [float(weight) for weight in weights]
    if len(shares) != len(counts) or not all(share >= 0 for share in shares) or not abs(sum(shares) - 1) < 1e-6:
        raise FairattnError(
            f"The weights must be {len(counts)} numbers, one for each client, none negative and summing to 1. "
            "Correct them, or leave them out to weigh clients by size."
        )
    return [share / sum(shares) for share in shares]


def combine(
    summaries: Iterable[Summary],
    weights: Sequence[float],
    generators: Mapping[str, Moments],
    unbiased: bool = True,
    barycenter: bool = False,
) -> dict[str, Scores]:
    pool, kept = Pool(unbiased), []
    by_generator: dict[str, list[ClientScores]] = {name: [] for name in generators}
    for client, weight in zip(summaries, weights, strict=True):
        pool.add(client.moments, weight)
        if barycenter:
            kept.append(client.moments)
        for name, rows in by_generator.items():
            rows.append(ClientScores(client.name, client.moments.count, weight, client.fid[name], client.kid[name]))
    pooled, scores = pool.moments(), {}
    for name, rows in by_generator.items():
        fid_avg, kid_avg = np.dot(weights, [(row.fid, row.kid) for row in rows]).tolist()
        fid_all = generators[name].distance_to(pooled)
        scores[name] = Scores(fid_avg, fid_all, fid_avg - fid_all, kid_avg, None, generators[name].count, tuple(rows))
    if barycenter:
        centre = replace(pooled, covariance=frechet.barycenter([moments.covariance for moments in kept], weights))
        constant = float(np.dot(weights, list(map(centre.distance_to, kept))))
        for name, generator in generators.items():
            bound = generator.distance_to(centre) + constant
            scores[name] = replace(scores[name], barycenter=centre.covariance, fid_avg_bound=bound)
    return scores


def rankings(scores: Mapping[str, Scores]) -> dict[str, list[str]]:
    """The generators by each score that is known, best first."""
    first = next(iter(scores.values()))
    known = [key for key in ("fid_avg", "fid_all", "kid_avg", "kid_all") if getattr(first, key) is not None]
    return {key: sorted(scores, key=lambda name: getattr(scores[name], key)) for key in known}


def disagreement(scores: Mapping[str, Scores]) -> str | None:
    """A warning about the first pair of generators that FID-avg and FID-all order differently."""
    for first in rankings(scores)["fid_avg"]:
        for second, other in scores.items():
            margin = 1e-9 * other.fid_avg
            if scores[first].fid_avg < other.fid_avg - margin and scores[first].fid_all > other.fid_all + margin:
                return (
                    f"FID-avg and FID-all disagree: the average prefers {first!r} to {second!r}, and the pooled data "
                    "the reverse. FID-avg favours the spread within one client, and so can reward a loss of "
                    "diversity. Go by FID-all or KID."
                )
    return None
