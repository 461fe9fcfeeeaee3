"""What several methods share: sparse matrices, their product, and the best k of many scores."""
