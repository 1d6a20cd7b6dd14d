// A three-plane viewer. Volumes come as pictures of their axial slices, and all cover one box in MNI space.
const PLANES = [[0, 1, 2], [1, 0, 2], [2, 0, 1]]; // the axis that each cuts, and those that run across and up

async function readVolume({shape, columns, source}) {
  const image = new Image();
  await new Promise(loaded => Object.assign(image, {onload: loaded, src: source}));
  const {width, height} = image;
  const context = Object.assign(document.createElement("canvas"), {width, height}).getContext("2d");
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, width, height).data;
  const [X, Y, Z] = shape;
  const mix = (a, b, share) => a + (b - a) * share;
  const inRow = (at, x) => mix(pixels[4 * at], pixels[4 * at + 4], x);
  const inSlice = (k, x, y) => {
    const at = (Math.floor(k / columns) * Y + Math.floor(y)) * width + (k % columns) * X + Math.floor(x);
    return mix(inRow(at, x % 1), inRow(at + width, x % 1), y % 1);
  };
  return place => { // trilinear, at shares of the box from 0 to 1
    const x = place[0] * (X - 1.001), y = place[1] * (Y - 1.001), z = place[2] * (Z - 1.001);
    return mix(inSlice(Math.floor(z), x, y), inSlice(Math.floor(z) + 1, x, y), z % 1);
  };
}

async function startViewer(section) {
  const find = selector => [...section.querySelectorAll(selector)];
  const {box, start, ...volumes} = JSON.parse(find("script")[0].textContent);
  const anatomy = await readVolume(volumes.anatomy);
  const evidence = volumes.evidence && await readVolume(volumes.evidence);
  const [toggle] = find(".legend input");
  const extent = box.map(([low, high]) => high - low);
  const share = (axis, mm) => (mm - box[axis][0]) / extent[axis];
  let cursor = start;

  function draw(canvas, [cut, across, up], mm, pixelsPerMm) {
    const width = canvas.width = extent[across] * pixelsPerMm, height = canvas.height = extent[up] * pixelsPerMm;
    const picture = new ImageData(width, height), place = [0, 0, 0], coloured = evidence && toggle.checked;
    place[cut] = share(cut, mm);
    for (let pixel = 0; pixel < width * height; pixel++) {
      place[across] = (pixel % width) / (width - 1);
      place[up] = 1 - Math.floor(pixel / width) / (height - 1);
      const gray = anatomy(place), value = coloured ? (evidence(place) - 128) / 127 : 0;
      const cover = PALETTE.opacity * Math.max(Math.abs(value) - PALETTE.faintest, 0) / (1 - PALETTE.faintest);
      const colour = value > 0 ? PALETTE.against : PALETTE.for;
      for (let channel = 0; channel < 3; channel++) picture.data[4 * pixel + channel] = gray + cover * (colour[channel] - gray);
      picture.data[4 * pixel + 3] = 255;
    }
    canvas.getContext("2d").putImageData(picture, 0, 0);
  }

  function move(to) { // an axis that is left out stays where it is
    cursor = box.map(([low, high], axis) => Math.min(Math.max(Math.round(to[axis] ?? cursor[axis]), low), high));
    find(".plane").forEach((plane, number) => {
      const [cut, across, up] = PLANES[number], ring = plane.querySelector("i").style;
      draw(plane.querySelector("canvas"), PLANES[number], cursor[cut], 2);
      plane.querySelector("input").value = cursor[cut];
      plane.querySelector("output").value = `${"xyz"[cut]} = ${cursor[cut]}`.replace("-", "\u2212");
      ring.left = `${100 * share(across, cursor[across])}%`;
      ring.top = `${100 * (1 - share(up, cursor[up]))}%`;
    });
  }

  function drawAll() {
    move({});
    find(".strip button").forEach(button => draw(button.firstChild, PLANES[2], +button.dataset.z, 1));
  }

  find(".plane").forEach((plane, number) => {
    const [cut, across, up] = PLANES[number], canvas = plane.querySelector("canvas");
    const [min, max] = box[cut];
    Object.assign(plane.querySelector("input"), {min, max, oninput: event => move({[cut]: +event.target.value})});
    canvas.onpointerdown = canvas.onpointermove = ({buttons, offsetX, offsetY}) => buttons === 1 && move({
      [across]: box[across][0] + extent[across] * offsetX / canvas.clientWidth,
      [up]: box[up][1] - extent[up] * offsetY / canvas.clientHeight,
    });
  });
  find(".strip button").forEach(button => button.onclick = () => move({2: +button.dataset.z}));
  find(".regions button").forEach(button => button.onclick = () => {
    move(JSON.parse(button.dataset.place));
    find(".planes")[0].scrollIntoView({block: "nearest"});
  });
  if (toggle) toggle.onchange = drawAll;
  drawAll();
}

document.querySelectorAll(".explained").forEach(startViewer);
