"""Debiased attention written plainly from its definition, with the whole attention matrix and loops."""

import torch
import torch.nn.functional as F


def standardise(x, real, per_position, prefix):
    def over(samples):
        return samples.mean(0), (samples.var(0, unbiased=False) + 1e-5).sqrt()

    if per_position:
        mean, deviation = over(x)
        return (x - mean) / deviation
    (first_mean, first_deviation), (mean, deviation) = over(x[:, :prefix]), over(x[:, prefix:][real[:, prefix:]])
    return torch.cat([(x[:, :prefix] - first_mean) / first_deviation, (x[:, prefix:] - mean) / deviation], dim=1)


def attention(q, k, v, heads, real, *, per_position, prefix=1, normalize=True, absolute=True):
    """The output and the weights, from projections of shape (batch, tokens, width)."""
    if normalize:
        q, k = standardise(q, real, per_position, prefix), standardise(k, real, per_position, prefix)
    if absolute:
        q, k = q.abs(), k.abs()
    q, k, v = (part.reshape(*part.shape[:2], heads, -1) for part in (q, k, v))
    scores = torch.einsum("bihc,bjhc->bhij", q, k) / q.shape[-1] ** 0.5
    weights = scores.masked_fill(~real[:, None, None], -torch.inf).softmax(-1)
    return torch.einsum("bhij,bjhc->bihc", weights, v).flatten(2), weights


def contrastive(embeddings, labels, temperature=0.07):
    terms = []
    for anchor in range(len(labels)):
        others = [n for n in range(len(labels)) if n != anchor]
        logits = {n: embeddings[anchor] @ embeddings[n] / temperature for n in others}
        if positives := [n for n in others if labels[n] == labels[anchor]]:
            denominator = torch.stack(list(logits.values())).logsumexp(0)
            terms.append(torch.stack([denominator - logits[n] for n in positives]).mean())
    return torch.stack(terms).mean()


def alignment(weights, v, real, project, labels, top_k=2, *, class_token=True, registers=()):
    rows = []
    for example, matrix in enumerate(weights.mean(1)):
        received = matrix[0] if class_token else matrix[real[example]].mean(0)
        allowed = [n for n in range(len(received)) if real[example, n] and n not in registers]
        picked = [v[example, n] for n in sorted(allowed, key=lambda n: -received[n].item())[:top_k]]
        rows.append(torch.cat(picked + [torch.zeros_like(v[0, 0])] * (top_k - len(picked))))
    return contrastive(F.normalize(project(torch.stack(rows)), dim=1), labels)


def gradients(loss, module, *inputs):
    wanted = [*(p for p in module.parameters() if p.requires_grad), *inputs]
    return torch.autograd.grad(loss, wanted, allow_unused=True, materialize_grads=True)
