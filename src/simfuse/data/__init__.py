"""Files and frames in; ids and the immutable Ratings matrix out."""
