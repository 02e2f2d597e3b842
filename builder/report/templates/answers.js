// Written by torchmatrix.
const ANSWERS = {{ data | tojson }};
