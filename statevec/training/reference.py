"""What a run's starting weights say of its examples, for an objective whose loss compares with that."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object

from statevec.training.examples import Examples
from statevec.training.job import Job, RunDataset
from statevec.training.learner import Learner
from statevec.training.losses import in_parts


def with_reference(
    accelerator: Accelerator, learner: Learner, job: Job, drawn: Sequence[Examples]
) -> tuple[Job, list[Examples]]:
    """The job and its drawn examples, with `Examples.reference` filled in where an objective has one.

    The learner must still have its starting weights, so a resumed run calls this before it restores any.
    """

    def filled(dataset: RunDataset, examples: Examples) -> Examples:
        reference = dataset.data.objective.reference
        if reference is None:
            return examples
        share = np.arange(accelerator.process_index, len(examples), accelerator.num_processes)
        parts = in_parts(learner, examples, share, partial(reference, learner, dataset.head))
        rows, values = zip(
            *gather_object([(rows, values.float().cpu().numpy()) for rows, values in parts]), strict=True
        )
        return replace(examples, reference=np.concatenate(values)[np.argsort(np.concatenate(rows))])

    def with_held_out(dataset: RunDataset) -> RunDataset:
        splits = dataset.data.held_out.items()
        held_out = {name: replace(each, examples=filled(dataset, each.examples)) for name, each in splits}
        return replace(dataset, data=replace(dataset.data, held_out=held_out))

    return (
        replace(job, datasets=tuple(map(with_held_out, job.datasets))),
        [filled(dataset, examples) for dataset, examples in zip(job.datasets, drawn, strict=True)],
    )
