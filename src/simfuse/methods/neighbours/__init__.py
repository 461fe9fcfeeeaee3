"""user-knn, item-knn and the paper's similarity fusion."""
