"""The seconds that each step of each screen takes on one core. A screen's `work` counts the steps.

`python -m benchmarks.rates --write` refits `MEASURED` to this machine. Only their ratios matter.
"""

MEASURED = {
    "tree build": 6.1e-6,
    "tree split": 5.1e-10,
    "tree call": 1.6e-5,
    "tree query": 1.6e-7,
    "tree value": 2.2e-10,
    "tree neighbour": 4.6e-8,
    "int8 build": 8.7e-5,
    "int8 row": 4.9e-8,
    "int8 value": 1.3e-9,
    "int8 call": 6.6e-5,
    "int8 query": 1.8e-6,
    "int8 query value": 5.9e-9,
    "int8 product": 6.9e-12,
    "int8 neighbour": 1.3e-7,
    "int8 neighbour value": 1.4e-9,
    "float32 call": 3.4e-5,
    "float32 row": 8.2e-9,
    "float32 value": 2.3e-10,
    "float32 query value": 3.6e-9,
    "float32 product": 2.5e-11,
    "float32 candidate": 4.3e-8,
    "float32 candidate value": 6.4e-10,
    "direct call": 3.6e-5,
    "direct row value": 1.2e-9,
    "direct term": 3.6e-10,
    "direct neighbour": 2.4e-7,
    "matmul build": 5.9e-5,
    "matmul value": 3.3e-9,
    "matmul call": 1.8e-4,
    "matmul read": 3.2e-10,
    "matmul product": 4.9e-11,
    "matmul pair": 1.1e-9,
    "matmul neighbour": 3.2e-7,
    "matmul neighbour value": 4.2e-9,
    "reference call": 8.8e-5,
    "reference value": 1.9e-9,
}

# These depend on the data more than on the machine, or are for a GPU, where none has been measured.
ESTIMATED = {
    "axes feature": 4e-5,
    "axes product": 2.5e-11,
    "axes neighbour value": 1.5e-9,
    "sparse build": 1e-3,
    "sparse row": 5e-9,
    "sparse value": 3e-8,
    "slow reference value": 3e-8,
    "precomputed pair": 3e-9,
    "GPU start": 3.0,
    "GPU call": 5e-4,
    "GPU byte": 1e-10,
    "GPU fused value": 2e-11,
    "GPU fused product": 2e-14,
    "GPU direct value": 1e-10,
    "GPU direct term": 4e-13,
    "GPU matmul value": 1e-10,
    "GPU matmul product": 1e-13,
    "GPU reference value": 3e-11,
}

RATES = MEASURED | ESTIMATED
