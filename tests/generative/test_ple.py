import numpy as np
import pytest
import torch
from torch import distributions, nn

from fairattn import FairattnError
from fairattn.generative import PLE, estimate, refit_chains
from fairattn.generative.models import VAE, Mixture


class Shifted(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(2))

    def loss(self, points):
        return (points - self.mean).square().sum(1).mean() / 2

    def sample(self, count):
        return self.mean + torch.randn(count, 2)


def lively(model, size, **options):
    ple = PLE(model, size, **options)
    for head in ple.hypernetwork.heads:
        nn.init.normal_(head.weight)
    return ple


@pytest.mark.parametrize("outer", [False, True])
def test_the_hypernetwork_reads_a_set(outer):
    model, points = VAE((1, 3, 3), [5], 2), torch.rand(7, 1, 3, 3)
    network = lively(model, 9, outer=outer).hypernetwork
    wanted = network([points])
    assert {name: own.shape for name, own in wanted.items()} == {n: own.shape for n, own in model.named_parameters()}
    for blocks in ([points[torch.randperm(7)]], [points, points], points.split(3)):
        torch.testing.assert_close(network(blocks), wanted)
    assert not torch.allclose(network([points[:1]])["decoder.0.weight"], wanted["decoder.0.weight"])


@pytest.mark.parametrize("draws", [1, 2])
def test_the_loss_and_its_gradient_are_the_formulas(draws):
    ple, points = lively(Shifted(), 2, penalty=0.1, draws=draws), torch.randn(9, 2)
    network = ple.hypernetwork

    def fit(rows):
        return network.heads[0](network.inner(rows).mean(0))

    torch.manual_seed(1)
    changes = [fit(fit(points) + torch.randn(9, 2)) - fit(points) for _ in range(draws)]
    wanted = (points - fit(points)).square().sum(1).mean() / 2 + 0.1 * (changes[0] * changes[-1]).mean()
    torch.manual_seed(1)
    found = ple(points)
    trained = [weight for weight in ple.parameters() if weight.requires_grad]
    assert len(trained) == len(list(network.parameters()))
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(torch.autograd.grad(found, trained), torch.autograd.grad(wanted, trained))


def test_no_penalty_leaves_the_loss_and_a_constant_hypernetwork_has_none():
    points, ple = torch.randn(9, 2), lively(Shifted(), 2, penalty=0)
    torch.testing.assert_close(ple(points), ple.settle(points).loss(points))
    ple = lively(Shifted(), 2)
    assert ple.terms(points)[1] > 0
    nn.init.zeros_(ple.hypernetwork.heads[0].weight)
    assert ple.terms(points)[1] == 0


def test_a_model_that_cannot_be_used_is_named():
    with pytest.raises(FairattnError, match=r"loss\(points\) and sample"):
        PLE(nn.Linear(2, 2), 2)
    model = Shifted()
    model.sample = lambda count: torch.randn(count, 2)
    with pytest.raises(FairattnError, match="carry gradients"):
        PLE(model, 2)(torch.randn(5, 2))


def test_the_mixture_is_torchs_and_its_samples_move_every_weight():
    model, weights = Mixture((1,), 2), torch.tensor([0.8, 0.2])
    means, variances = torch.tensor([[0.0], [9.0]]), torch.tensor([[1.0], [0.25]])
    model.assign(weights, means, variances)
    parts = distributions.Independent(distributions.Normal(means, variances.sqrt()), 1)
    reference, drawn = distributions.MixtureSameFamily(distributions.Categorical(weights), parts), model.sample(40_000)
    torch.testing.assert_close(model.loss(drawn), -reference.log_prob(drawn).mean())
    assert [float((drawn > 5).float().mean()), drawn[drawn > 5].var().item()] == pytest.approx([0.2, 0.25], abs=0.012)
    assert all(part.abs().min() > 0 for part in torch.autograd.grad(drawn.square().mean(), list(model.parameters())))


def test_the_vaes_loss_is_the_negative_elbo():
    model, points = VAE((4,), [5], 2), torch.rand(6, 4).round()
    mean, log_variance = model.encoder(points).chunk(2, dim=1)
    posterior = distributions.Normal(mean, (log_variance / 2).exp())
    torch.manual_seed(1)
    fit = distributions.Bernoulli(logits=model.decoder(posterior.rsample())).log_prob(points).sum(1)
    wanted = (distributions.kl_divergence(posterior, distributions.Normal(0, 1)).sum(1) - fit).mean()
    torch.manual_seed(1)
    torch.testing.assert_close(model.loss(points), wanted)


@pytest.mark.parametrize(
    ("parameter", "likeliest", "penalized", "drift"),
    [
        ("uniform_end", 6, 8, 0.614),
        ("gaussian_mean", 3, 3, 1),
        ("gaussian_variance", 14 / 3, 7, 0.599),
        ("exponential_rate", 1 / 3, 2 / 9, 1.670),
    ],
)
def test_closed_forms_and_their_loops(parameter, likeliest, penalized, drift):
    assert (estimate(parameter, [1, 2, 6], penalized=False), estimate(parameter, [1, 2, 6])) == pytest.approx(
        (likeliest, penalized)
    )
    for is_penalized, wanted in ((False, drift), (True, 1)):
        last = refit_chains(parameter, penalized=is_penalized)[-1]
        assert abs(last.mean() - wanted) < 4 * last.std() / np.sqrt(len(last))


@pytest.mark.parametrize(("parameter", "samples"), [("uniform_end", [1, -1]), ("gaussian_mean", [1]), ("rate", [1, 2])])
def test_an_estimate_refuses_what_it_cannot_use(parameter, samples):
    with pytest.raises(FairattnError):
        estimate(parameter, samples)


def test_the_summed_penalty_is_the_mean_times_the_number_of_weights():
    points, terms = torch.randn(9, 2), {}
    for reduction in ("mean", "sum"):
        torch.manual_seed(0)
        model = Shifted()
        terms[reduction] = PLE(model, 2, reduction=reduction).terms(points)[1].item()
    assert terms["sum"] / terms["mean"] == pytest.approx(sum(weight.numel() for weight in model.parameters()))
