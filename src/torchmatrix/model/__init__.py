"""The frozen records that stages exchange, and the words that they share."""
