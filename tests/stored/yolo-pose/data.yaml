train: images/train
test: images/test
val: images/train
nc: 2
names:
  0: big cat
  1: dog
kpt_shape:
- 2
- 3
flip_idx:
- 1
- 0
kpt_names:
  0:
  - left
  - right
  1:
  - left
  - right
