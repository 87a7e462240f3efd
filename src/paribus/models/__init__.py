"""The user's model, behind one shape of prediction: `(rows, outputs)`."""
