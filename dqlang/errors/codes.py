"""The codes of the errors and warnings that several parts of `demaq check` deal with.

An `allow` comment takes every warning's code that stands here.
"""

UNKNOWN_NAME = "DQST0001"
DUPLICATE_NAME = "DQST0002"
MISPLACED = "DQST0003"
BAD_SETTING = "DQST0004"
UNREADABLE = "DQST0005"
UNSAFE_VARIABLE = "DQST0006"
BAD_RECURSION = "DQST0007"
UNKNOWN_TYPE = "DQST0008"
BAD_RULE_SET = "DQST0009"
DEAD_STEP = "DQST0010"
FIXED_OPTION = "DQST0011"

TYPE_MISMATCH = "XPTY0004"

UNSET_VARIABLE = "XPDY0002"
"""XQuery's code for an external variable without a value. A setting that fails with it cannot be judged yet."""

UNFED_QUEUE = "DQWA0001"
LITERAL_SECRET = "DQWA0002"
ALWAYS_FAILS = "DQWA0003"
UNBOUNDED_SCAN = "DQWA0004"
MERGED_ROWS = "DQWA0005"
BAD_ALLOWANCE = "DQWA0006"
UNLIKELY_STEP = "DQWA0007"
UNCHECKED_PATHS = "DQWA0010"
