"""From mentions to candidates, features and a ranking."""
