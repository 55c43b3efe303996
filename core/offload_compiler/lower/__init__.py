"""From operations on whole arrays to plain loops. These passes decide which arrays need memory."""
