package cpu

import "github.com/toxpipe/toxpipe/internal/compute"

type residual struct {
	*affine
	skip input
	drop compute.Drop
	norm *norm
}

func (r *residual) forward() []phase {
	return append(
		r.affine.forward(func(s *scratch, t tile) { r.apply(s, t.of(r.norm.z), t) }),
		r.out.byGroup(func(row, rows int) {
			z := r.norm.z.Band(row, rows)
			r.out.applyDropout(r.drop, row, z)
			r.Add(z, z, r.skip.wide.Band(row, rows))
			r.out.publish(row, 0, r.norm.apply(row, rows))
		}),
	)
}

func (r *residual) backward() []phase {
	return append(r.affine.backward(func(row int, grad block) {
		r.norm.passBack(row, grad)
		r.skip.receive(row, grad)
		r.out.applyDropout(r.drop, row, grad)
	}), r.norm.learn())
}
