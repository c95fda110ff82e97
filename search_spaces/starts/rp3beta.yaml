format: 1
model_version: 1
datasets: [beauty, ml-100k, ml-1m, tiktok]
configs:
- {alpha: 0.7339681395601206, beta: 0.05680947743369219, neighbours: 100, normalise: false}
- {alpha: 0.18929466656475846, beta: 0.605253647337979, neighbours: null, normalise: false}
- {alpha: 0.3296653374138679, beta: 0.09774068313595011, neighbours: 500, normalise: false}
- {alpha: 0.006057595333897936, beta: 0.621069368717659, neighbours: 200, normalise: false}
- {alpha: 0.7360896697993751, beta: 0.07555828279501112, neighbours: 1000, normalise: false}
