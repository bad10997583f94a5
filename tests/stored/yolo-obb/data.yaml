train: images/train
test: images/test
val: images/train
nc: 2
names:
  0: big cat
  1: dog
