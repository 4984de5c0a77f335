"""From video files to what a model is shown. Only worker processes import av and Pillow."""
