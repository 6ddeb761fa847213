"""The chart of a sentence: inside, outside and the best trees."""
