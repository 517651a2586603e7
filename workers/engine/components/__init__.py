"""The parts of a task that keep state of their own. `workers.engine.components.base` says what a task asks of them."""
