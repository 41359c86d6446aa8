"""Fits a line on two worker processes with all-reduce, and then predicts on both."""

import numpy as np

import graphrt as rt
from graphrt import ops


def main() -> None:
    rows = np.random.default_rng(0).standard_normal((1000, 2), np.float32)
    labels = rows @ np.float32([2, -3])

    with rt.distributed.local_cluster(workers=2) as cluster:
        with rt.Graph() as graph:
            copies, inputs, gradients = [], [], []
            for index, task in enumerate(cluster.tasks):
                with rt.device(task):
                    weights = rt.Variable([0.0, 0.0])
                    x = rt.placeholder(rt.float32, [None, 2])
                    prediction = ops.Sum(x * weights, 1)
                    loss = ops.Mean(ops.Square(prediction - labels[index::2]), 0)
                    gradients += rt.gradients([loss], [weights])
                copies.append(weights)
                inputs.append(x)
            means = rt.distributed.all_reduce(gradients, "mean")
            step = [w.assign_sub(0.2 * mean) for w, mean in zip(copies, means, strict=True)]

        session = rt.Session(graph, cluster=cluster)
        session.run([weights.initializer for weights in copies])
        for _ in range(50):
            learnt, _ = session.run(step, {inputs[0]: rows[0::2], inputs[1]: rows[1::2]})
        print("weights", learnt.round(3))

        model = rt.function(
            lambda x: ops.Sum(x * learnt, 1), input_signature=[rt.TensorSpec([None, 2], rt.float32)]
        )
        results = np.concatenate(list(cluster.predict(model, np.array_split(rows, 10))))
        print(f"{len(results)} predictions, off by {np.abs(results - labels).max():.1g} at most")


if __name__ == "__main__":  # each worker process imports this file
    main()
