r"""Nearest-neighbour search among conditions."""

import torch
from torch import Tensor

from cgmmd.randomness import permutation

__all__ = ["nearest_neighbors"]

TREE_MIN_ROWS, TREE_MAX_FEATURES = 2000, 10
DISTANCES_AT_ONCE = {"cpu": 2**22, "cuda": 2**26}


def nearest_neighbors(x: Tensor, k: int, approximate: bool = False) -> Tensor:
    r"""Returns the directed :math:`k`-nearest-neighbour graph of the rows of :math:`x`.

    No row is its own neighbour. Ties break at random.

    Arguments:
        x: The rows, with shape :math:`(N, d)`.
        k: The number of neighbours, less than :math:`N`.
        approximate: Whether to search with the HNSW index of faiss, for many rows of many columns.

    Returns:
        The indices of each row's neighbours, with shape :math:`(N, k)`.
    """

    if not 0 < k < len(x):
        raise ValueError(f"k must be from 1 to {len(x) - 1} for {len(x)} rows, but is {k}.")

    x = x.detach()
    _, group, sizes = torch.unique(x, dim=0, return_inverse=True, return_counts=True)

    # Line the rows up by value, with the copies of a value in random order.
    order = permutation(len(x), x.device)
    order = order[group[order].argsort(stable=True)]
    start, size = (sizes.cumsum(0) - sizes)[group[order]], sizes[group[order]]
    rank = torch.arange(len(x), device=x.device) - start

    # A row with k copies or more takes the next k of them in a ring, so that none is a hub.
    hops = torch.arange(1, k + 1, device=x.device)
    neighbors = torch.empty((len(x), k), dtype=torch.long, device=x.device)
    neighbors[order] = order[start[:, None] + (rank[:, None] + hops) % size[:, None]]

    # The others are searched for, among no more copies than any of them could use.
    pool = order[rank <= k]
    pool = pool[permutation(len(pool), x.device)]
    searched = (sizes[group[pool]] <= k).nonzero()[:, 0]

    if len(searched):
        points = x[pool].double()
        points = points - points.median(dim=0).values
        found = (_search_index if approximate else _search_exactly)(points, searched, k + 1)
        self_last = (found == searched[:, None]).byte().argsort(dim=1, stable=True)
        neighbors[pool[searched]] = pool[found.gather(1, self_last[:, :k])]

    return neighbors


def _search_exactly(points: Tensor, queries: Tensor, k: int) -> Tensor:
    if points.is_cpu and len(points) >= TREE_MIN_ROWS and points.shape[1] <= TREE_MAX_FEATURES:
        from scipy.spatial import KDTree

        tree = KDTree(points.numpy())
        _, found = tree.query(points[queries].numpy(), k, workers=torch.get_num_threads())

        return torch.as_tensor(found)

    chunks = queries.split(max(1, DISTANCES_AT_ONCE[points.device.type] // len(points)))
    norms = points.square().sum(dim=1)
    nearest = (torch.addmm(norms, points[c], points.T, alpha=-2) for c in chunks)

    return torch.cat([distances.topk(k, largest=False).indices for distances in nearest])


def _search_index(points: Tensor, queries: Tensor, k: int) -> Tensor:
    try:
        import faiss
    except ModuleNotFoundError:
        raise ModuleNotFoundError("Approximate search needs `pip install faiss-cpu`.") from None

    array, threads = points.float().cpu().numpy(), faiss.omp_get_max_threads()
    index = faiss.IndexHNSWFlat(array.shape[1], 24)
    index.hnsw.efSearch = max(32, 2 * k)

    try:
        faiss.omp_set_num_threads(1)  # threads would insert in an order that varies
        index.add(array)
    finally:
        faiss.omp_set_num_threads(threads)

    found = torch.as_tensor(index.search(array[queries.cpu().numpy()], k)[1], device=points.device)

    if (short := (found < 0).any(dim=1)).any():
        found[short] = _search_exactly(points, queries[short], k)

    return found
