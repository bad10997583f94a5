"""What the annotation tools have in common. Their files list single shapes, of which several may be one region."""
