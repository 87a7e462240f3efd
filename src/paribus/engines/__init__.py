"""Ways to predict for changed rows. An engine changes the speed, never the answer."""
