"""Document state and its transitions, and the formats of the decisions and duplicates topics."""
