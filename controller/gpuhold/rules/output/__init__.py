"""What the rules ask for: writes, Events, conditions and wording."""
