"""The objectives that train the tasks. `kinds.tasks.TASKS` names the objective of each task."""
