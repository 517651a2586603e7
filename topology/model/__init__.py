"""The checked application: its queues, slicings, rules and limits, and the checks that lead to it."""
