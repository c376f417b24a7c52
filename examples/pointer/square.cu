// A function to take the place of rule(), which the program has never seen.
__device__ int square(int x)
{
	return x * x;
}
