"""The checked application: its queues, slicings, rules, interfaces and limits."""
