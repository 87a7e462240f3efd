"""What every score, test and decision comes from: honest predictions beside their outcomes."""
