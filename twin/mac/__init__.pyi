from .selection import greedy_selection as greedy_selection
