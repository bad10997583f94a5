"""Link the boxes of any detector into tracks, with the whole video in view."""
